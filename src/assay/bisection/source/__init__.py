"""Splits the source that is searched into definitions."""
