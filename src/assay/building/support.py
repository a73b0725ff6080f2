"""Builds Assay's own small native helpers."""

import platform
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from assay.building.cache import Cache, CacheKey, sha256_text
from assay.building.compilers import find_cxx, fingerprint
from assay.errors import MachineError

FLAGS = ("-std=c++17", "-O2", "-shared", "-fPIC", "-ldl")
LIBRARY = "library.so"


@dataclass(frozen=True)
class SupportKey(CacheKey):
    name: str
    source_sha256: str
    flags: tuple[str, ...]
    compiler: str
    machine: str


def build_support_library(name: str, source: str, cache_dir: Path) -> bytes | None:
    """A shared library made from trusted C++ source, or None when there is no compiler."""
    cxx = find_cxx()
    if cxx is None:
        return None
    key = SupportKey(name, sha256_text(source), FLAGS, fingerprint(cxx), platform.machine())
    cache = Cache(cache_dir)
    with cache.lookup(key) as entry:
        if entry is not None:
            return entry.read(LIBRARY)
    library = _compile(cxx, name, source)
    cache.publish(key, {LIBRARY: library})
    return library


def _compile(cxx: Path, name: str, source: str) -> bytes:
    with tempfile.TemporaryDirectory(prefix="assay-support-") as scratch:
        library = Path(scratch, LIBRARY)
        command = [str(cxx), "-x", "c++", "-", *FLAGS, "-o", str(library)]
        result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise MachineError(f"{cxx} could not build Assay's {name} library:\n{result.stderr}")
        return library.read_bytes()
