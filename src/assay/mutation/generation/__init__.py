"""Finds the places in a kernel where faults can be planted, and makes the mutants."""
