"""File locks that the kernel releases when their process dies, so none can go stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, mode: int) -> Iterator[bool]:
    """Hold `flock(mode)` on an existing file or folder. Yields False if it is gone or taken."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        yield False
        return
    try:
        yield _acquire(descriptor, path, mode)
    finally:
        _release(descriptor)


@contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """Exclude other threads and processes that use `path`, and leave no file behind."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)
        if _acquire(descriptor, path, fcntl.LOCK_EX):
            break
        _release(descriptor)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        _release(descriptor)


def _acquire(descriptor: int, path: Path, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode)
        # The last holder may have removed or replaced the path while we waited.
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except (BlockingIOError, FileNotFoundError):
        return False


def _release(descriptor: int) -> None:
    # Closing is not enough while a forked child holds a copy of the descriptor.
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)
