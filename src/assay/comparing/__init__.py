"""Tells whether one candidate is faster than another."""
