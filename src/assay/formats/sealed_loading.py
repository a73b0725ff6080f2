"""Loads a sealed solution's binaries, and the bytecode that calls them, in a worker."""

import base64
import functools
import hashlib
import marshal
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from assay.building import intercept
from assay.formats import sealed
from assay.formats.module_dir import CANDIDATE_MODULE
from assay.problem import Source


def run_wrapper(source: Source, names: Mapping[str, object] | None = None) -> Any:
    """The module starts with `names` in it."""
    manifest = sealed.WrapperManifest.model_validate_json(source.text)

    @functools.cache  # some ask again in every call, which is timed
    def extension(name: str) -> intercept.Extension:
        if name not in manifest.extensions:
            raise LookupError(f"No extension named {name} was built while the solution was sealed.")
        load = load_module if manifest.extensions[name] == "module" else _load_library
        return load(name, source.companions[sealed.extension_file(name)])

    module = sys.modules[CANDIDATE_MODULE] = ModuleType(CANDIDATE_MODULE)
    vars(module).update({key: value for key, value in (names or {}).items() if not key.startswith("__")})
    vars(module).update({"__file__": str(Path.cwd() / sealed.WRAPPER), sealed.EXTENSION_LOADER: extension})
    exec(marshal.loads(base64.b64decode(source.companions[sealed.WRAPPER])), vars(module))
    return module


@functools.cache
def load_module(name: str, encoded: str) -> ModuleType:
    path = _write(name, encoded)
    try:
        return intercept.import_module(name, path)
    finally:
        path.unlink()


@functools.cache
def _load_library(name: str, encoded: str) -> str:
    """The file stays, since its path is what torch gives the caller."""
    torch.ops.load_library(path := str(_write(name, encoded)))
    return path


def _write(name: str, encoded: str) -> Path:
    binary = base64.b64decode(encoded)
    path = Path.cwd() / f"{name}-{hashlib.sha256(binary).hexdigest()[:12]}.so"
    path.write_bytes(binary)
    return path
