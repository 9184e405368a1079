"""Measurements on real data, and the recipes of the bundled models. See docs/results.md."""
