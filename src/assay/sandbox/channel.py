"""Bounded frames, with file descriptors, over a Unix socket whose peer may be hostile."""

import array
import os
import select
import socket
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

DEFAULT_LIMIT = 1 << 20
MAX_DESCRIPTORS = 200  # the kernel carries at most 253 in one message
_HEADER = struct.Struct("<I")
_ANCILLARY_BYTES = socket.CMSG_SPACE(4 * MAX_DESCRIPTORS)


class ChannelError(Exception):
    """A message could not be sent or received."""


class PeerGone(ChannelError):
    """The other end was closed."""


class PeerLate(ChannelError):
    """The deadline passed. A receive may be tried again and loses nothing."""


class BadFrame(ChannelError):
    """The peer sent something that the protocol does not allow."""


@dataclass(frozen=True)
class Frame:
    payload: bytes
    descriptors: tuple[int, ...] = ()

    def close(self) -> None:
        for descriptor in self.descriptors:
            os.close(descriptor)


class Channel:
    """One end of a socket pair. Deadlines are on `time.monotonic`; None waits for ever."""

    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(False)
        self._received = bytearray()
        self._descriptors: list[int] = []

    @classmethod
    def pair(cls) -> tuple["Channel", "Channel"]:
        left, right = socket.socketpair()
        return cls(left.detach()), cls(right.detach())

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._take_frame().close()
        self._socket.close()

    def hang_up(self) -> None:
        """Tell the peer that nothing more will come, even if a fork of ours holds a copy of this end."""
        with suppress(OSError):  # already closed
            self._socket.shutdown(socket.SHUT_WR)

    def send(self, payload: bytes, descriptors: Sequence[int] = (), *, deadline: float | None = None) -> None:
        rest = memoryview(_HEADER.pack(len(payload)) + payload)
        rights = (
            [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))] if descriptors else []
        )
        while rest:
            try:
                rest = rest[self._socket.sendmsg([rest], rights, socket.MSG_NOSIGNAL) :]
                rights = []
            except BlockingIOError:
                self._wait(select.POLLOUT, deadline)
            except ConnectionError as error:
                raise PeerGone from error

    def receive(self, *, limit: int = DEFAULT_LIMIT, deadline: float | None = None) -> Frame:
        self._fill(_HEADER.size, deadline)
        (size,) = _HEADER.unpack_from(self._received)
        if size > limit:
            raise BadFrame(f"a message of {size} bytes, where at most {limit} are allowed")
        self._fill(_HEADER.size + size, deadline)
        return self._take_frame()

    def _take_frame(self) -> Frame:
        frame = Frame(bytes(self._received[_HEADER.size :]), tuple(self._descriptors))
        self._received.clear()
        self._descriptors.clear()
        return frame

    def _fill(self, size: int, deadline: float | None) -> None:
        # Never reads past the frame, so that polling the socket tells whether another one waits.
        while len(self._received) < size:
            try:
                data, ancillary, _, _ = self._socket.recvmsg(
                    min(size - len(self._received), 1 << 20), _ANCILLARY_BYTES, socket.MSG_CMSG_CLOEXEC
                )
            except BlockingIOError:
                self._wait(select.POLLIN, deadline)
                continue
            except ConnectionError as error:
                raise PeerGone from error
            for _, kind, rights in ancillary:
                if kind == socket.SCM_RIGHTS:
                    self._descriptors.extend(array.array("i", rights))
            if len(self._descriptors) > MAX_DESCRIPTORS:
                raise BadFrame(f"more than {MAX_DESCRIPTORS} file descriptors in one message")
            if not data:
                raise PeerGone
            self._received += data

    def _wait(self, event: int, deadline: float | None) -> None:
        poller = select.poll()
        poller.register(self._socket, event)
        if not poller.poll(_milliseconds_until(deadline)):
            raise PeerLate


def wait_for_any(channels: Sequence[Channel], deadline: float | None) -> list[Channel]:
    """The channels that have something to read, or have been closed; none once the deadline passes."""
    poller = select.poll()
    for channel in channels:
        poller.register(channel, select.POLLIN)
    ready = {descriptor for descriptor, _ in poller.poll(_milliseconds_until(deadline))}
    return [channel for channel in channels if channel.fileno() in ready]


def _milliseconds_until(deadline: float | None) -> float | None:
    return None if deadline is None else min(max(0.0, deadline - time.monotonic()) * 1000, 2.0**31 - 1)
