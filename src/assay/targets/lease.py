"""Shares a device among verdicts, across all Assay processes of all users.

Correctness checks share the device, and timing gets it exclusively. Its memory is reserved in slots.
"""

import fcntl
import os
import struct
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from typing_extensions import Self

from assay.errors import MachineError

SLOTS = 32
"""Equal shares of the device's memory. A job that reserves all of them runs alone."""
MOST_SHARED_SLOTS = 24
"""For any other job. The rest lets small jobs go on while a large one runs or waits."""

_FOLDERS = (Path("/dev/shm"), Path("/tmp"))  # not TMPDIR, which differs among the users who must agree
# Each lock is one byte of the file. They are OFD locks, so a lease can be handed to another process.
_OPEN, _DEVICE, _EXCLUSIVE_WANTED, _ENTRY_QUEUE, _FIRST_SLOT = range(5)
_WAITING, _SLOT_QUEUE = _FIRST_SLOT + SLOTS, _FIRST_SLOT + SLOTS + 1
_FLOCK = struct.Struct("hhqqi4x")
_POLL_S = 0.004

Poll = Callable[[], None]
"""Called again and again during a wait, which it may end by raising."""

_opened: "weakref.WeakSet[Lease]" = weakref.WeakSet()


class Lease:
    """One job's locks on a device. The kernel drops them when the last copy of the descriptor closes."""

    def __init__(self, descriptor: int, path: Path | None = None) -> None:
        self.descriptor = descriptor
        self._path = path
        self._slots: list[int] = []

    @classmethod
    def open(cls, device: str) -> Self:
        folder = next((folder for folder in _FOLDERS if os.access(folder, os.W_OK)), _FOLDERS[-1])
        path = folder / f"assay-{device}.lease"
        try:
            while True:
                lease = cls(_open_for_all(path), path)
                lease._wait_for(_OPEN, fcntl.F_RDLCK, lambda: None)
                if os.fstat(lease.descriptor).st_nlink:  # else the last holder has just removed it
                    _opened.add(lease)
                    return lease
                os.close(lease.descriptor)
        except OSError as error:
            raise MachineError(f"Cannot open the device's lock {path}: {error.strerror}.") from None

    def close(self) -> None:
        if self.descriptor >= 0:
            self._try(0, fcntl.F_UNLCK, length=0)  # first, or two that close at once see each other
            if self._path and self._try(_OPEN, fcntl.F_WRLCK):
                with suppress(OSError):  # another user's file cannot be removed, and serves again
                    self._path.unlink()
            self._try(0, fcntl.F_UNLCK, length=0)
            self._close_descriptor()

    def enter(self, slots: int, poll: Poll) -> None:
        """Starts a job. One that wants all slots lets no other start, and waits for those under way."""
        self.leave()
        self._wait_for(_ENTRY_QUEUE, fcntl.F_WRLCK, poll)
        if slots == SLOTS:
            _wait_until(lambda: not self.has_co_tenants() and self._hold(SLOTS), poll)
        is_entered = self.try_more_slots(slots)
        self._try(_WAITING, fcntl.F_UNLCK if is_entered else fcntl.F_RDLCK)
        self._try(_ENTRY_QUEUE, fcntl.F_UNLCK)
        if not is_entered:
            self.await_slots(slots, poll)

    @property
    def slots(self) -> int:
        return len(self._slots)

    def try_more_slots(self, slots: int) -> bool:
        """Never waits. While another job does, it takes none of the slots that a large job needs."""
        return self._hold(slots, first=MOST_SHARED_SLOTS if self._others_hold(_SLOT_QUEUE) else 0)

    def await_slots(self, slots: int, poll: Poll) -> None:
        """Gives up the device and its slots first, or two jobs could wait for each other.

        One job waits at the head of the queue, so small ones cannot starve it.
        """
        self._try(_WAITING, fcntl.F_RDLCK)
        self.release_device()
        self._hold(0)
        self._wait_for(_SLOT_QUEUE, fcntl.F_WRLCK, poll)
        _wait_until(lambda: self._hold(slots), poll)
        self._try(_WAITING, fcntl.F_UNLCK, length=2)

    def keep_slots(self, slots: int) -> None:
        """Gives the others back."""
        self._hold(slots)

    def share(self, poll: Poll) -> None:
        """Takes shared access, after all that wait for exclusive access have had it."""
        self.release_device()
        _wait_until(lambda: not self.is_wanted() and self._try(_DEVICE, fcntl.F_RDLCK), poll)

    def acquire_exclusive(self, poll: Poll) -> None:
        self._try(_EXCLUSIVE_WANTED, fcntl.F_RDLCK)
        self._try(_DEVICE, fcntl.F_UNLCK)
        self._wait_for(_DEVICE, fcntl.F_WRLCK, poll)

    def release_device(self) -> None:
        self._try(_DEVICE, fcntl.F_UNLCK, length=2)

    def leave(self) -> None:
        """Releases the device and the memory slots."""
        self._try(_DEVICE, fcntl.F_UNLCK, length=0)
        self._slots = []

    def is_wanted(self) -> bool:
        """Whether another lease has, or waits for, exclusive access."""
        return self._others_hold(_EXCLUSIVE_WANTED)

    def are_slots_wanted(self) -> bool:
        return self._others_hold(_ENTRY_QUEUE) or self._others_hold(_SLOT_QUEUE)

    def has_co_tenants(self) -> bool:
        """Whether another job is under way. It has slots, or waits for them with its models in memory."""
        return self._others_hold(_FIRST_SLOT, SLOTS + 1)

    def count_others_slots(self) -> int:
        return sum(map(self._others_hold, range(_FIRST_SLOT, _FIRST_SLOT + SLOTS)))

    def has_other_holders(self) -> bool:
        """Whether any other lease is open. Idle ones count, since they keep processes on the device."""
        return self._others_hold(_OPEN)

    def _hold(self, slots: int, first: int = 0) -> bool:
        """Exactly so many, or else those that it had. Small jobs take the last, and large ones the first."""
        held, choices = list(self._slots), range(_FIRST_SLOT + first, _FIRST_SLOT + SLOTS)
        for byte in choices if slots > SLOTS - MOST_SHARED_SLOTS else reversed(choices):
            if len(held) < slots and byte not in held and self._try(byte, fcntl.F_WRLCK):
                held.append(byte)
        kept = slots if len(held) >= slots else len(self._slots)
        for byte in held[kept:]:
            self._try(byte, fcntl.F_UNLCK)
        self._slots = held[:kept]
        return kept == slots

    def _wait_for(self, byte: int, kind: int, poll: Poll) -> None:
        _wait_until(lambda: self._try(byte, kind), poll)

    def _try(self, byte: int, kind: int, length: int = 1) -> bool:
        try:
            fcntl.fcntl(self.descriptor, fcntl.F_OFD_SETLK, _FLOCK.pack(kind, os.SEEK_SET, byte, length, 0))
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _others_hold(self, byte: int, length: int = 1) -> bool:
        query = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, byte, length, 0)
        kind: int = _FLOCK.unpack(fcntl.fcntl(self.descriptor, fcntl.F_OFD_GETLK, query))[0]
        return kind != fcntl.F_UNLCK

    def _close_descriptor(self) -> None:
        _opened.discard(self)
        os.close(self.descriptor)
        self.descriptor = -1


def _wait_until(condition: Callable[[], bool], poll: Poll) -> None:
    while not condition():
        poll()
        time.sleep(_POLL_S)


def _open_for_all(path: Path) -> int:
    while True:
        with suppress(FileNotFoundError):  # first without O_CREAT, which another user's file may refuse
            return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
        with suppress(FileExistsError):
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
            os.fchmod(descriptor, 0o666)
            return descriptor


def _close_in_fork() -> None:
    """Otherwise a forked child, such as a data loader, would keep the locks of a killed parent."""
    for lease in list(_opened):
        lease._close_descriptor()


os.register_at_fork(after_in_child=_close_in_fork)
