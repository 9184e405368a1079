"""Tensors in, probabilities and maps out."""
