"""Finds the files that belong to a definition: its workloads, and the tensors that they name."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from assay.backports import stream_sha256
from assay.errors import UsageError
from assay.formats.documents import parse_json_lines
from assay.formats.flashinfer_trace.definition import StoredFile
from assay.formats.sources import is_present, read_source

WORKLOADS = "workload.jsonl"
_LFS_POINTER = b"version https://git-lfs"


def trace_set_of(definition: Path) -> Path | None:
    above = (folder.parent for folder in definition.resolve().parents if folder.name == "definitions")
    return next((root for root in above if is_present(root / "workloads", folder=True)), None)


def workload_lines(definition: Path, name: str) -> list[tuple[str, Any]]:
    """Each with its place. A line is a workload, or a trace that holds one."""
    beside = list(filter(is_present, [definition.with_suffix(".jsonl"), definition.with_name(WORKLOADS)]))
    root = trace_set_of(definition)
    if root and not beside:
        files = sorted((root / "workloads").rglob("*.jsonl"))
        return list(_lines([path for path in files if path.stem == name], name)) or list(_lines(files, name))
    if not beside:
        raise UsageError(
            f"{definition} has no {WORKLOADS} beside it, and lies in no trace set with a folder of workloads."
        )
    return list(_lines(beside[:1], name))


def stored_path(named: str, definition: Path) -> Path:
    """Raises ValueError, with the cause."""
    roots = [definition.parent, trace_set_of(definition), os.environ.get("FLASHINFER_TRACE_DIR")]
    parts = () if Path(named).is_absolute() else Path(named).parts
    places = (Path(root, *parts[first:]) for root in roots if root for first in range(len(parts)))
    path = next((place.resolve() for place in (*places, Path(named)) if is_present(place)), None)
    if path is None:
        raise ValueError(
            f"{named} is not beside the definition, in its trace set or under FLASHINFER_TRACE_DIR"
        )
    return path


def stored_file(named: str, definition: Path) -> StoredFile:
    """Raises ValueError, with the cause."""
    path = stored_path(named, definition)
    try:
        status = path.stat()
        return StoredFile(path=str(path), sha256=_sha256(path, status.st_size, status.st_mtime_ns))
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None


def _lines(files: list[Path], name: str) -> Iterator[tuple[str, Any]]:
    for path in files:
        for where, line in parse_json_lines(read_source(path, "workloads").text, str(path)):
            if not (isinstance(line, dict) and "workload" in line and line.get("definition", name) != name):
                yield where, line


@functools.lru_cache(maxsize=4096)
def _sha256(path: Path, size: int, modified_ns: int) -> str:
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ValueError(f"{path} is only a Git LFS pointer. Fetch the file with `git lfs pull`")
        file.seek(0)
        return stream_sha256(file)
