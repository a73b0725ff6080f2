"""Writes files so that a crash leaves the old content or the new, and never a part."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel

from assay.errors import MachineError, UsageError
from assay.storage.locks import locked


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Reports a full or failing disk as the machine's fault."""
    try:
        yield
    except OSError as error:
        raise MachineError(
            f"Cannot write {path}: {error.strerror}. Fix that, and run the same command again."
        ) from None


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Creates the output folder if it is missing, and locks it against other runs."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Choose another folder.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_ours:
        if not is_ours:
            raise folder_in_use(folder)
        yield


def folder_in_use(folder: Path) -> UsageError:
    return UsageError(f"Another run is writing to {folder}. Wait, or choose another folder.")


def replace_json(path: Path, record: BaseModel) -> None:
    replace_file(path, [record.model_dump_json(indent=1).encode(), b"\n"])


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Atomic and durable. For one writer at a time, since the temporary file's name is fixed."""
    draft = path.with_name(f".{path.name}.draft")  # fixed, so that crashes do not pile up files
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
    """Makes a new directory entry survive a power cut, on file systems that support it."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
