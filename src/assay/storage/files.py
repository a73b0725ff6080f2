"""Writes files so that a crash leaves the old content or the new, and never a part."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from assay.errors import MachineError, UsageError
from assay.storage.locks import locked


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Reports a full or failing disk as the machine's fault."""
    try:
        yield
    except OSError as error:
        raise MachineError(
            f"Cannot write {path}: {error.strerror}. Once that is mended, the same command goes on."
        ) from None


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Makes the folder if it is missing, and keeps other runs out of it."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Choose another folder.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_ours:
        if not is_ours:
            raise UsageError(f"Another run is writing to {folder}. Wait, or choose another folder.")
        yield


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """For one writer at a time: the draft's name is fixed, so that crashes do not pile drafts up."""
    draft = path.with_name(f".{path.name}.draft")
    with writing(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Makes a new name outlast a power cut, on the file systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
