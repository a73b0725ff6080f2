"""Builds the C++ and CUDA extensions that candidates ask for, quickly and through a cache."""
