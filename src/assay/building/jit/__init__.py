"""Compilers and autotuners that run in the candidate's own process."""
