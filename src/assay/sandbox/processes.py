"""The client's handles on a fork server and on the workers that it starts."""

import atexit
import json
import os
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO

from assay.errors import MachineError
from assay.sandbox import mounts
from assay.sandbox.channel import Channel, ChannelError, PeerGone, wait_for_any
from assay.sandbox.policy import Policy
from assay.sandbox.supervisor import ExitInfo

_START_TIMEOUT_S = 300.0  # importing torch from a cold network disk can take minutes
_END_TIMEOUT_S = 60.0
_CREDENTIALS = struct.Struct("iII")


class Process:
    """A supervised worker. It ends, with all that it started, at `end` or when its owner dies."""

    def __init__(
        self,
        control: Channel,
        handshake: socket.socket,
        signal_proxy: socket.socket,
        server_log: Callable[[], str],
    ) -> None:
        self.control = control
        """Becomes readable when the worker has ended."""
        self.signal_proxy = signal_proxy
        """For a `SignalProxy` in another sandbox."""
        self._handshake = handshake
        self._server_log = server_log
        self._identity: tuple[int, tuple[str, ...]] | None = None
        self._exit_info: ExitInfo | None = None

    @property
    def group(self) -> int:
        """The process group that holds the worker and all its descendants."""
        return self.wait_until_started()[0]

    @property
    def layers(self) -> tuple[str, ...]:
        return self.wait_until_started()[1]

    def wait_until_started(self) -> tuple[int, tuple[str, ...]]:
        if self._identity is None:
            self._handshake.settimeout(_START_TIMEOUT_S)
            text = b""
            with suppress(TimeoutError, ConnectionError):
                text, ancillary, _, _ = self._handshake.recvmsg(4096, socket.CMSG_SPACE(_CREDENTIALS.size))
            if not text:
                cause = (self.end().log or self._server_log()).strip().rpartition("\n")[2]
                raise MachineError(f"A worker process could not start: {cause or 'no reason was given'}")
            self._identity = _CREDENTIALS.unpack(ancillary[0][2])[0], tuple(json.loads(text))
        return self._identity

    def ask_to_end(self) -> None:
        self.control.hang_up()

    def end(self, *, grace_s: float = 0.0) -> ExitInfo:
        """With `grace_s`, a worker that is already dying gets to report its own cause."""
        if self._exit_info is None:
            wait_for_any([self.control], time.monotonic() + grace_s)
            self.ask_to_end()
            self._exit_info = self._await_exit()
            self.control.close()
            self._handshake.close()
            self.signal_proxy.close()
        return self._exit_info

    def _await_exit(self) -> ExitInfo:
        try:
            frame = self.control.receive(deadline=time.monotonic() + _END_TIMEOUT_S)
            return ExitInfo(**json.loads(frame.payload))
        except ChannelError:  # the supervisor itself was killed, or the kernel cannot end a process
            if self._identity:
                with suppress(ProcessLookupError):
                    os.killpg(self._identity[0], signal.SIGKILL)
            return ExitInfo(-signal.SIGKILL, None, "")


class ForkServer:
    """Starts on first use, and again if it has died or its owner has forked. Thread-safe."""

    def __init__(self, *, preload: str = "", environment: Mapping[str, str] | None = None) -> None:
        """Before any fork the server imports `preload`, and calls it if it is a "module:function"."""
        self._preload = preload
        self._environment = dict(environment or {})
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], Channel, IO[bytes]] | None = None
        self._started_with: dict[str, str] = {}
        self._borrowed: Channel | None = None
        atexit.register(self.close)
        os.register_at_fork(after_in_child=self._forget)

    def start(self) -> None:
        """Returns at once: the server imports while the caller does something else."""
        with self._lock:
            self._ensure_running()

    def lend(self) -> int:
        """A duplicate of the server's socket, for a trusted process to `borrow`. The caller closes it."""
        with self._lock:
            return os.dup(self._ensure_running().fileno())

    def borrow(self, descriptor: int) -> None:
        """Use another process's server. Requests cannot interleave, since each is one small write."""
        self._borrowed = Channel(descriptor)

    def spawn(self, entry: str, descriptors: Sequence[int], *, policy: Policy | None) -> Process:
        """Call `entry`, given as "module:name", with the descriptors. No policy means no sandbox."""
        control, their_control = Channel.pair()
        handshake, their_handshake = socket.socketpair(type=socket.SOCK_SEQPACKET)
        handshake.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        signal_proxy, their_proxy = socket.socketpair(type=socket.SOCK_SEQPACKET)
        theirs: list[Channel | socket.socket] = [their_control, their_handshake, their_proxy]
        request = json.dumps({"entry": entry, "policy": policy and asdict(policy)}).encode()
        with self._lock, suppress(PeerGone):  # a dead server shows as a worker that does not start
            self._ensure_running().send(request, [*(end.fileno() for end in theirs), *descriptors])
        for end in theirs:
            end.close()
        return Process(control, handshake, signal_proxy, self._log)

    def close(self) -> None:
        if self._running:
            server, requests, log = self._running
            self._running = None
            requests.close()
            server.kill()  # supervisors do not depend on it, and it may still be importing
            server.wait()
            log.close()

    def _ensure_running(self) -> Channel:
        if self._borrowed:
            return self._borrowed
        environment = {**mounts.clean_environment(), **self._environment}
        if self._running and self._running[0].poll() is None and environment == self._started_with:
            return self._running[1]
        self.close()
        requests, theirs = Channel.pair()
        log = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the server
        program = python_command("from assay.sandbox.server import main; main()")
        server = subprocess.Popen(
            [*program, str(theirs.fileno()), self._preload],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=environment,
            cwd="/",
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # Ctrl-C is for the owner, who then ends the workers in order
        )
        theirs.close()
        self._running, self._started_with = (server, requests, log), environment
        return requests

    def _log(self) -> str:
        if self._running is None:
            return ""
        descriptor = self._running[2].fileno()
        tail = os.pread(descriptor, 4096, max(0, os.fstat(descriptor).st_size - 4096))
        return tail.decode(errors="replace")

    def _forget(self) -> None:
        if self._running:
            self._running[1].close()
        self._running = None
        self._lock = threading.Lock()


def python_command(code: str) -> list[str]:
    """Runs `code` in a new interpreter that finds the same packages as this one."""
    # Python 3.10 lacks -P, but imports nothing from the working folder before the path is replaced.
    safe_path = ["-P"] if sys.version_info >= (3, 11) else []
    return [sys.executable, *safe_path, "-c", f"import sys; sys.path[:] = {_import_path()!r}; {code}"]


def _import_path() -> list[str]:
    """The caller's `sys.path` without its project folders, so that workers get the same packages."""
    root = str(mounts.PACKAGE_FOLDER.parent)
    installed = [Path(sys.base_prefix, sys.platlibdir), *mounts.import_folders()]
    kept = [entry for entry in sys.path if entry == root or any(map(Path(entry).is_relative_to, installed))]
    return kept if root in kept else [*kept, root]
