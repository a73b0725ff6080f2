"""Assay judges compute kernels: is it right, and how much faster is it?"""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so that `assay --help` and
# the fork server start at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
