"""The steps of the strict procedure, which docs/checking.md describes."""
