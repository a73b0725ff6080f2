"""Sealed solutions: binaries that others can time against without seeing the source."""
