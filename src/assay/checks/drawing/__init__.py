"""Runs a problem's input function, with its own random values or a probe's."""
