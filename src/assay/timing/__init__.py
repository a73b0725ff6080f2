"""Clocks that stand outside the timed process, and the statistics of their samples."""
