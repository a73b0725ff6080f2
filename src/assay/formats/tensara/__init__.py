"""Tensara: a problem is a class in def.py, and a solution fills outputs that are passed to it."""
