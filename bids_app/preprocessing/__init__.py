"""Getting each scan preprocessed exactly once, and keeping the record of it."""
