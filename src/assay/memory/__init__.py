"""Tensors that one process writes and another reads, without a copy."""
