"""Signals a worker: directly, or through its supervisor if the sender is in a sandbox too."""

import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

_IS_STOPPED, _HAS_ENDED = 0, 255
_ALLOWED = (signal.SIGSTOP, signal.SIGCONT, signal.SIGKILL, signal.SIGUSR1)


class ProcessGroup:
    def __init__(self, leader: int) -> None:
        self._leader = leader

    def signal(self, number: int) -> None:
        """SIGUSR1 asks for a traceback, and goes to the leader alone."""
        with suppress(ProcessLookupError):  # the worker's channel reports its exit
            (os.kill if number == signal.SIGUSR1 else os.killpg)(self._leader, number)

    def is_stopped(self) -> bool:
        try:
            return Path(f"/proc/{self._leader}/stat").read_bytes().rpartition(b")")[2].split()[0] in b"TtZX"
        except (OSError, IndexError):
            return True

    def has_ended(self) -> bool:
        """With all of its threads, so that the drivers have let go of it."""
        try:
            os.killpg(self._leader, 0)
        except ProcessLookupError:
            return True
        return False

    def release(self) -> None:
        """There is nothing to close."""


class SignalProxy:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)

    def signal(self, number: int) -> None:
        """Returns once the supervisor has sent the signal."""
        self._ask(number)

    def is_stopped(self) -> bool:
        return self._ask(_IS_STOPPED)

    def has_ended(self) -> bool:
        return self._ask(_HAS_ENDED)  # the supervisor says no for as long as it answers

    def release(self) -> None:
        self._socket.close()

    def _ask(self, code: int) -> bool:
        with suppress(ConnectionError):  # the worker has ended
            self._socket.send(bytes([code]), socket.MSG_NOSIGNAL)
            return self._socket.recv(1) != bytes([False])
        return True


ProcessControl = ProcessGroup | SignalProxy


def serve_proxy(proxy: socket.socket, group: ProcessGroup) -> bool:
    """Serves one request of a `SignalProxy`. False once the proxy is closed or no longer reads."""
    try:
        (code,) = proxy.recv(1, socket.MSG_DONTWAIT)
        if code in _ALLOWED:
            group.signal(code)
        is_stopped = code == _IS_STOPPED and group.is_stopped()
        proxy.send(bytes([is_stopped]), socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
    except (OSError, ValueError):
        return False
    return True
