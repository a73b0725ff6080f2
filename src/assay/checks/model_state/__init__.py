"""A model's parameters and buffers."""
