"""Outputs for which several answers are right."""
