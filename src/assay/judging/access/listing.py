"""Lists a user's folder, and tells when its files have changed."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from assay.errors import UsageError

MOST_FILES = 50_000


def is_hidden(name: str) -> bool:
    """Such entries hold keys, a repository's history or an environment."""
    return name.startswith(".") or name == "__pycache__"


def files_in(path: Path, most: int = MOST_FILES) -> Iterator[Path]:
    """A file stands for itself. Links to folders are not followed."""
    if not path.is_dir():
        yield path
        return
    count = 0
    for folder, children, names in os.walk(path):
        children[:] = sorted(name for name in children if not is_hidden(name))
        count += len(names) + len(children)
        if count > most:
            raise UsageError(f"{path} holds more than {most:,} files, which is too many for a kernel's code.")
        yield from (Path(folder, name) for name in sorted(names) if not is_hidden(name))


def stamp(files: Iterable[Path]) -> str:
    """Of their sizes and times, since they may be too large to read for every job."""
    digest = hashlib.sha256()
    for file in files:
        with suppress(OSError):
            status = file.stat()
            digest.update(b"%s %d %d\0" % (bytes(file), status.st_size, status.st_mtime_ns))
    return digest.hexdigest()[:16]
