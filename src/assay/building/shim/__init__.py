"""Builds in seconds against small headers that mimic torch's. Reports call this the `light` route.

The shim headers (include/) have the names and binary layout of torch's, and mostly only declare. The
shim runtime (runtime/) is a library that defines the rest. It is built once for each torch and compiler.
"""
