"""Adaptation methods, one to a file. `registry` finds them by name."""
