"""The scheduler for a Ray cluster. Only this package imports Ray."""
