"""Finds Python, the toolchain and the devices: the only parts of the host that a sandbox sees."""

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from assay.languages import cutlass, header_libraries

PACKAGE_FOLDER = Path(__file__).resolve().parent.parent

# An installation prefix can also be a home or a project folder, so only these parts of it are shown.
_PREFIX_PARTS = (
    *("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "pyvenv.cfg", "nvvm", "targets"),
    *(f"{os.uname().machine}-{system}" for system in ("linux-gnu", "conda-linux-gnu")),
)
_SYSTEM_PATHS = (
    *("/sys", "/usr/share", "/usr/local/nvidia", "/nix/store", "/etc/alternatives", "/etc/localtime"),
    *("/etc/ld.so.cache", "/etc/ld.so.conf", "/etc/ld.so.conf.d", "/etc/os-release"),
)
_PLAIN_DEVICES = ("null", "zero", "full", "random", "urandom")
_TOOL_VARIABLES = ("CC", "CXX")
_SEARCH_PATH_VARIABLES = ("LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH", "CPLUS_INCLUDE_PATH")
_CUDA_VARIABLES = ("CUDA_HOME", "CUDA_PATH")

# All that is passed on from the caller's environment, which may hold tokens and keys.
_PASSED_VARIABLES = (
    *_TOOL_VARIABLES,
    *_SEARCH_PATH_VARIABLES,
    *_CUDA_VARIABLES,
    *("PATH", "PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "OMP_NUM_THREADS", "MKL_NUM_THREADS"),
    *("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "OPENBLAS_CORETYPE", "TRITON_LIBCUDA_PATH"),
    "TORCH_CUDA_ARCH_LIST",
)


def clean_environment() -> dict[str, str]:
    environment = {name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ}
    environment |= {
        each.variable: str(each.root) for each in header_libraries() if os.environ.get(each.variable)
    }
    return {**environment, "LANG": "C.UTF-8", "USER": "assay", "LOGNAME": "assay"}


def import_folders() -> list[Path]:
    """The entries of `sys.path` that hold installed packages, as opposed to somebody's project."""
    folders = (Path(entry) for entry in sys.path if entry)
    return [folder for folder in folders if folder.is_absolute() and any(folder.glob("*.dist-info"))]


def toolchain_paths() -> list[Path]:
    tools = ["c++", "cc", "nvcc", *(os.environ.get(name, "") for name in _TOOL_VARIABLES)]
    programs = [sys.executable, *filter(None, map(shutil.which, tools))]
    prefixes = {"/", "/usr", "/usr/local", sys.prefix, sys.base_prefix}
    prefixes.update(str(link.parent.parent) for program in programs for link in _link_chain(Path(program)))
    prefixes.update(os.environ.get(name, "/") for name in _CUDA_VARIABLES)
    searched = (part for name in _SEARCH_PATH_VARIABLES for part in os.environ.get(name, "").split(":"))
    return existing(
        [
            *(Path(prefix, part) for prefix in prefixes for part in _PREFIX_PARTS),
            *map(Path, _SYSTEM_PATHS),
            *Path("/usr/local").glob("cuda*"),
            *header_library_dirs(),
            *map(Path, searched),
            *import_folders(),
            PACKAGE_FOLDER,
        ]
    )


def header_library_dirs() -> list[Path]:
    folders = (folder for library in header_libraries() for folder in library.include_dirs)
    return [folder for folder in folders if os.access(folder, os.R_OK)]


def cutlass_include_dirs() -> list[Path]:
    return cutlass.HEADERS.include_dirs


def device_paths(*, gpu: bool) -> list[Path]:
    devices = [Path("/dev", name) for name in _PLAIN_DEVICES]
    if gpu:
        devices += [*Path("/dev").glob("nvidia*"), Path("/dev/dxg")]  # dxg is the GPU under WSL
    return existing(devices)


def existing(paths: Iterable[Path]) -> list[Path]:
    """The paths that exist, parents before children, each also with its symlinks resolved."""
    found = {path for path in paths if path.is_absolute() and os.access(path, os.F_OK)}
    return sorted({Path(os.path.normpath(path)) for path in found} | {path.resolve() for path in found})


def _link_chain(path: Path) -> Iterator[Path]:
    yield path
    while path.is_symlink():
        path = Path(os.path.normpath(path.parent.resolve() / path.readlink()))
        yield path
