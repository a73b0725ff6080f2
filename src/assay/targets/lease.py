"""Keeps other Assay processes, of any user, off a device while it is being measured."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path

from assay.errors import MachineError

_FOLDERS = (Path("/dev/shm"), Path("/tmp"))  # not TMPDIR, which differs among the users who must agree


class Lease:
    """A lock that dies with its process."""

    def __init__(self, device: str) -> None:
        folder = next((folder for folder in _FOLDERS if os.access(folder, os.W_OK)), _FOLDERS[-1])
        self._path = folder / f"assay-{device}.lease"
        self._held: int | None = None

    def acquire(self, *, wait: bool) -> bool:
        while self._held is None:
            try:
                descriptor = self._open()
            except OSError as error:
                raise MachineError(f"Cannot open the device's lock {self._path}: {error.strerror}.") from None
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                if os.fstat(descriptor).st_nlink:  # else the last holder removed it while we waited
                    self._held = descriptor
            except BlockingIOError:
                return False
            finally:
                if self._held is None:
                    os.close(descriptor)
        return True

    def release(self) -> None:
        if self._held is not None:
            with suppress(OSError):  # another user's file cannot be removed, and serves again
                self._path.unlink()
            fcntl.flock(self._held, fcntl.LOCK_UN)  # a fork of this process may hold the descriptor too
            os.close(self._held)
            self._held = None

    def _open(self) -> int:
        while True:
            with suppress(FileNotFoundError):  # first without O_CREAT, which another user's file may refuse
                return os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW)
            with suppress(FileExistsError):
                descriptor = os.open(self._path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
                os.fchmod(descriptor, 0o444)
                return descriptor
