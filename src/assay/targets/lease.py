"""Shares a device among verdicts, across all Assay processes of all users.

Checks run side by side, and timing has the device to itself. Memory is shared out in slots.
"""

import fcntl
import os
import struct
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from assay.errors import MachineError

SLOTS = 32
"""A verdict that has them all is alone."""

_FOLDERS = (Path("/dev/shm"), Path("/tmp"))  # not TMPDIR, which differs among the users who must agree
# Each is a byte of one file. The locks belong to the open file, so two processes can hold one lease.
_TENANT, _DEVICE, _WANTED, _QUEUE, _FIRST_SLOT = range(5)
_FLOCK = struct.Struct("hhqqi4x")
_POLL_S = 0.004

Poll = Callable[[], None]
"""Called again and again during a wait, which it may end by raising."""

_opened: "weakref.WeakSet[Lease]" = weakref.WeakSet()


class Lease:
    """Its locks die with the last process that has the descriptor."""

    def __init__(self, descriptor: int, path: Path | None = None) -> None:
        self.descriptor = descriptor
        self._path = path

    @classmethod
    def open(cls, device: str) -> Self:
        folder = next((folder for folder in _FOLDERS if os.access(folder, os.W_OK)), _FOLDERS[-1])
        path = folder / f"assay-{device}.lease"
        try:
            while True:
                lease = cls(_open_for_all(path), path)
                lease._wait_for(_TENANT, fcntl.F_RDLCK, lambda: None)
                if os.fstat(lease.descriptor).st_nlink:  # else the last tenant has just removed it
                    _opened.add(lease)
                    return lease
                os.close(lease.descriptor)
        except OSError as error:
            raise MachineError(f"Cannot open the device's lock {path}: {error.strerror}.") from None

    def close(self) -> None:
        if self.descriptor >= 0:
            self._try(0, fcntl.F_UNLCK, length=0)  # first, or two who leave at once would each see the other
            if self._path and self._try(_TENANT, fcntl.F_WRLCK):
                with suppress(OSError):  # another user's file cannot be removed, and serves again
                    self._path.unlink()
            self._try(0, fcntl.F_UNLCK, length=0)
            self._forget()

    def reserve_slots(self, slots: int, poll: Poll) -> None:
        """Gives up all else first. One claimant collects slots at a time, so small ones cannot starve it."""
        self.leave()
        self._wait_for(_QUEUE, fcntl.F_WRLCK, poll)
        while not self.try_reserve_slots(slots):
            poll()
            time.sleep(_POLL_S)
        self._try(_QUEUE, fcntl.F_UNLCK)

    def try_reserve_slots(self, slots: int) -> bool:
        """Keeps the slots that it has or gets, even if they are too few."""
        taken = 0
        for slot in range(SLOTS):
            taken += self._try(_FIRST_SLOT + slot, fcntl.F_WRLCK)
            if taken >= slots:
                return True
        return False

    def share(self, poll: Poll) -> None:
        """Returns once all who want the device to themselves have had it."""
        self.step_aside()
        while self.is_wanted() or not self._try(_DEVICE, fcntl.F_RDLCK):
            poll()
            time.sleep(_POLL_S)

    def acquire_exclusive(self, poll: Poll) -> None:
        self._try(_WANTED, fcntl.F_RDLCK)
        self._try(_DEVICE, fcntl.F_UNLCK)
        self._wait_for(_DEVICE, fcntl.F_WRLCK, poll)

    def step_aside(self) -> None:
        self._try(_DEVICE, fcntl.F_UNLCK, length=2)

    def leave(self) -> None:
        self._try(_DEVICE, fcntl.F_UNLCK, length=0)

    def is_wanted(self) -> bool:
        return self._others_hold(_WANTED)

    def are_slots_wanted(self) -> bool:
        return self._others_hold(_QUEUE)

    def has_co_tenants(self) -> bool:
        return self._others_hold(_FIRST_SLOT, SLOTS)

    def has_other_holders(self) -> bool:
        """Idle ones too, which keep their processes on the device."""
        return self._others_hold(_TENANT)

    def _wait_for(self, byte: int, kind: int, poll: Poll) -> None:
        while not self._try(byte, kind):
            poll()
            time.sleep(_POLL_S)

    def _try(self, byte: int, kind: int, length: int = 1) -> bool:
        try:
            fcntl.fcntl(self.descriptor, fcntl.F_OFD_SETLK, _FLOCK.pack(kind, os.SEEK_SET, byte, length, 0))
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _others_hold(self, byte: int, length: int = 1) -> bool:
        question = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, byte, length, 0)
        kind: int = _FLOCK.unpack(fcntl.fcntl(self.descriptor, fcntl.F_OFD_GETLK, question))[0]
        return kind != fcntl.F_UNLCK

    def _forget(self) -> None:
        _opened.discard(self)
        os.close(self.descriptor)
        self.descriptor = -1


def _open_for_all(path: Path) -> int:
    while True:
        with suppress(FileNotFoundError):  # first without O_CREAT, which another user's file may refuse
            return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        with suppress(FileExistsError):
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
            os.fchmod(descriptor, 0o666)
            return descriptor


def _forget_in_fork() -> None:
    """Or a data loader's worker would keep the locks of a parent that was killed."""
    for lease in list(_opened):
        lease._forget()


os.register_at_fork(after_in_child=_forget_in_fork)
