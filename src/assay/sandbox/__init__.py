"""Runs untrusted code with nothing to see and nothing to leave behind."""
