"""Runs untrusted code without access to the user's files, processes or network."""
