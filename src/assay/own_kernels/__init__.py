"""Finds the kernels that a candidate has written itself, times them, and makes them do nothing.

This runs in the candidate's process, so it finds shortcuts, and not a candidate that fights back.
"""
