"""Finds the libraries that some candidates are built against, without importing them."""

import importlib.util
from pathlib import Path

from assay.building.compilers import fingerprint
from assay.sandbox.mounts import cutlass_include_dirs


def cutlass_header() -> Path:
    return cutlass_include_dirs()[0] / "cutlass/cutlass.h"


def tvm_ffi_home() -> Path | None:
    spec = importlib.util.find_spec("tvm_ffi")
    return Path(spec.origin).parent if spec and spec.origin else None


def fingerprints() -> list[str]:
    """They change when one is upgraded in place."""
    home = tvm_ffi_home()
    files = [cutlass_header(), *([home / "lib/libtvm_ffi.so"] if home else [])]
    return [fingerprint(path) for path in files if path.is_file()]
