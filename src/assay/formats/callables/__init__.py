"""Turns live Python objects into a problem's or a candidate's files, and those back into objects.

Pickles travel one way, from the caller. A candidate's is opened in its own sandbox alone.
"""
