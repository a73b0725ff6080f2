"""Timers that run outside the timed process, and the statistics of their samples."""
