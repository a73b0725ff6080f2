"""Finds compilers and tells their builds apart without running them."""

import os
import platform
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
        if home := as_cuda_home(toolkit):
            return home
    return None


def as_cuda_home(folder: Path) -> Path | None:
    """None unless it has a compiler and headers. conda's users also name the folder under `targets`."""
    home = folder.parent.parent if folder.parent.name == "targets" else folder
    return home.resolve() if (home / "bin/nvcc").is_file() and cuda_target_dir(home) else None


def cuda_target_dir(home: Path) -> Path | None:
    """What holds a toolkit's `include` and `lib`. conda has no links to them at the top."""
    targets = [f"{platform.machine()}-linux", *["sbsa-linux"] * (platform.machine() == "aarch64")]
    folders = [home, *(home / "targets" / name for name in targets)]
    return next((folder for folder in folders if (folder / "include/cuda_runtime.h").is_file()), None)


def fingerprint(path: Path) -> str:
    """Changes when the file is upgraded or replaced."""
    status = path.stat()
    return f"{path.resolve()} {status.st_size} bytes, modified {int(status.st_mtime)}"
