"""Finds compilers and tells their builds apart without running them."""

import os
import shutil
from pathlib import Path


def find_cxx() -> Path | None:
    """The C++ compiler that torch would use: `$CXX`, else `c++`, else one under its own name."""
    for name in (os.environ.get("CXX"), "c++", "g++", "clang++"):
        if name and (found := shutil.which(name)):
            return _follow_links(Path(found).absolute())
    return None


def _follow_links(path: Path) -> Path:
    # Links may lead through /etc, which a sandbox cannot see. But clang and ccache
    # decide what to be from the name they are called by, so that must still say C++.
    while path.is_symlink() and "++" in path.readlink().name:
        path = path.parent / path.readlink()
    return path.parent.resolve() / path.name


def find_cuda_home() -> Path | None:
    """The first toolkit with a compiler and headers: `$CUDA_HOME`, by nvcc on the path, /usr/local/cuda."""
    toolkits = [Path(value) for name in ("CUDA_HOME", "CUDA_PATH") if (value := os.environ.get(name))]
    if nvcc := shutil.which("nvcc"):
        toolkits.append(Path(nvcc).resolve().parent.parent)
    for toolkit in (*toolkits, Path("/usr/local/cuda")):
        if (toolkit / "bin/nvcc").is_file() and (toolkit / "include/cuda_runtime.h").is_file():
            return toolkit.resolve()
    return None


def fingerprint(path: Path) -> str:
    """Changes when the file is upgraded or replaced."""
    status = path.stat()
    return f"{path.resolve()} {status.st_size} bytes, modified {int(status.st_mtime)}"
