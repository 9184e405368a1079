"""Plain records of what ran in, methods text and citations out."""
