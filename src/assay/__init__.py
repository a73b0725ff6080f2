"""Assay judges compute kernels: is it right, and how much faster is it?"""

# The public names are listed in __init__.pyi. Each is imported on first use, so that `assay --help` and
# the fork server start at once. So is the loader, since the command cannot handle Ctrl-C before this has run.


def __getattr__(name: str) -> object:
    import lazy_loader

    find, _, names = lazy_loader.attach_stub(__name__, __file__)
    globals().update(__getattr__=find, __all__=names)
    return names if name == "__all__" else find(name)


def __dir__() -> list[str]:
    from assay import __all__

    return list(__all__)
