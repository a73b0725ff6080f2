"""Torch helpers that the referee and the workers share."""
