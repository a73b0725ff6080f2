"""A C function with a description of its arguments: the problems of the aarch64 target."""
