"""Signals a worker: by its process group, or through its supervisor for one who is in a sandbox too."""

import os
import signal
import socket
from contextlib import suppress
from pathlib import Path

_QUESTION = 0
_ALLOWED = (signal.SIGSTOP, signal.SIGCONT, signal.SIGKILL, signal.SIGUSR1)


class ProcessGroup:
    def __init__(self, leader: int) -> None:
        self._leader = leader

    def signal(self, number: int) -> None:
        """SIGUSR1 asks for a traceback, and goes to the leader alone."""
        with suppress(ProcessLookupError):  # its end shows on its channel
            (os.kill if number == signal.SIGUSR1 else os.killpg)(self._leader, number)

    def is_stopped(self) -> bool:
        try:
            return Path(f"/proc/{self._leader}/stat").read_bytes().rpartition(b")")[2].split()[0] in b"TtZX"
        except (OSError, IndexError):
            return True

    def release(self) -> None:
        """It holds nothing."""


class SignalProxy:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)

    def signal(self, number: int) -> None:
        """Returns once it has been sent."""
        self._ask(number)

    def is_stopped(self) -> bool:
        return self._ask(_QUESTION)

    def release(self) -> None:
        self._socket.close()

    def _ask(self, code: int) -> bool:
        with suppress(ConnectionError):  # the worker has ended
            self._socket.send(bytes([code]), socket.MSG_NOSIGNAL)
            return self._socket.recv(1) != bytes([False])
        return True


ProcessControl = ProcessGroup | SignalProxy


def obey(leash: socket.socket, group: ProcessGroup) -> bool:
    """The supervisor's answer to one pull. False once the holder has gone, or does not listen."""
    try:
        (code,) = leash.recv(1, socket.MSG_DONTWAIT)
        if code in _ALLOWED:
            group.signal(code)
        leash.send(
            bytes([code == _QUESTION and group.is_stopped()]), socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL
        )
    except (OSError, ValueError):
        return False
    return True
