"""A diffusion scan and its T1w in, a matrix of streamline counts out."""
