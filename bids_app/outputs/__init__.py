"""Naming and writing BIDS derivatives."""
