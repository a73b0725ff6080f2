"""Finds compilers and tells their builds apart without running them."""

import os
import shutil
from pathlib import Path


def find_cxx() -> Path | None:
    """The C++ compiler that torch would use: `$CXX`, else `c++`, else one under its own name."""
    for name in (os.environ.get("CXX"), "c++", "g++", "clang++"):
        if name and (found := shutil.which(name)):
            # Only the folder is resolved: clang and ccache decide what to be from their own name.
            path = Path(found).absolute()
            return path.parent.resolve() / path.name
    return None


def fingerprint(path: Path) -> str:
    """Changes when the file is upgraded or replaced."""
    status = path.stat()
    return f"{path.resolve()} {status.st_size} bytes, modified {int(status.st_mtime)}"
