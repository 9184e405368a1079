"""A scan in, a standard-space image or a connectome out."""
