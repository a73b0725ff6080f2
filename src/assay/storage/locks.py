"""File locks that the kernel releases when their process dies, so none can go stale.

The `filelock` package cannot lock a folder or share a lock, and leaves its lock files behind.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def locked(path: Path, mode: int) -> Iterator[bool]:
    """Holds `flock(mode)` on an existing file or folder. Yields False if it is gone or taken."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        yield False
        return
    try:
        is_held = False
        with suppress(BlockingIOError):
            is_held = _acquire(descriptor, path, mode)
        yield is_held
    finally:
        _release(descriptor)


@contextmanager
def exclusive(path: Path, *, wait: bool = True) -> Iterator[None]:
    """Holds a lock file, and removes it afterwards. Without `wait`, raises BlockingIOError if it is taken."""
    with ExitStack() as stack:
        while True:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            stack.callback(_release, descriptor)
            if _acquire(descriptor, path, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB)):
                break
            stack.close()
        try:
            yield
        finally:
            with suppress(OSError):  # a file that stays behind does no harm
                path.unlink()


def _acquire(descriptor: int, path: Path, mode: int) -> bool:
    """False if the last holder removed or replaced `path` after it was opened."""
    fcntl.flock(descriptor, mode)
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False


def _release(descriptor: int) -> None:
    # Closing is not enough while a forked child holds a copy of the descriptor.
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)
