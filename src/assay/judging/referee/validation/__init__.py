"""Asks whether a problem can tell right from wrong at all. The candidate builds meanwhile."""
