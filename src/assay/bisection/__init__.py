"""Finds the definition that stalls or breaks a compiler."""
