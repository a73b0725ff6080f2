"""Assay judges compute kernels: is it right, and how much faster is it?"""
