"""Correctness checks on tensors. Nothing here depends on a problem format or on a process."""
