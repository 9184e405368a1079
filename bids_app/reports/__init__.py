"""HTML pages and their figures, built from what is already written."""
