"""Encoders, classifiers and discriminators."""
