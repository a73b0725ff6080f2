"""Decides what a job's sandboxes see of the user's own packages, files and variables."""
