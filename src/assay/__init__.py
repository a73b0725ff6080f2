"""Assay judges compute kernels: is it right, and how much faster is it?"""

import sys

# The public names are listed in __init__.pyi. Each is imported on first use, so that `assay --help` and
# the fork server start at once. So is the loader, since the command cannot handle Ctrl-C before this has run.


def _attach() -> None:
    import lazy_loader

    hooks = lazy_loader.attach_stub(__name__, __file__)
    globals().update(zip(("__getattr__", "__dir__", "__all__"), hooks, strict=True))


def __getattr__(name: str) -> object:
    _attach()
    return getattr(sys.modules[__name__], name)


def __dir__() -> list[str]:
    _attach()
    return dir(sys.modules[__name__])
