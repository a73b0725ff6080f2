"""The parent of one worker: collects its output, enforces its limits, and ends all that it started."""

import os
import select
import shutil
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from assay.sandbox import linux
from assay.sandbox.channel import Channel
from assay.sandbox.policy import Policy
from assay.sandbox.process_control import ProcessGroup, serve_proxy

LOG_BYTES = 64 << 10
_LIMIT_CHECK_S = 0.25

Limit = Literal["memory", "processes", "scratch"]


@dataclass(frozen=True)
class ExitInfo:
    """How a worker ended."""

    exit_code: int | None
    """Negative for a signal; None if it was still running when it was told to end."""
    exceeded: Limit | None
    log: str


class BoundedLog:
    """Keeps the start and the end of a stream."""

    def __init__(self, limit: int = LOG_BYTES) -> None:
        self._half = limit // 2
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - 2 * self._half) > 0:
            del self._kept[self._half : self._half + excess]
            self._dropped += excess

    def text(self) -> str:
        gap = f"\n[{self._dropped} bytes left out]\n".encode() if self._dropped else b""
        return (self._kept[: self._half] + gap + self._kept[self._half :]).decode(errors="replace")


class Supervisor:
    def __init__(self, worker: int, output: int, policy: Policy | None, scratch_on_host: Path | None) -> None:
        self._worker = worker
        self._output = output
        self._policy = policy
        self._scratch_on_host = scratch_on_host
        self._log = BoundedLog()

    def run(self, control: Channel, proxy: socket.socket) -> ExitInfo:
        """Returns once no process or file is left. `control` becomes readable when its owner goes."""
        exit_code, exceeded = self._monitor(control, proxy)
        proxy.close()
        self._end_everything()
        while self._collect_output():
            pass
        if self._scratch_on_host:
            _remove_tree(self._scratch_on_host)
        return ExitInfo(exit_code, exceeded, self._log.text())

    def _monitor(self, control: Channel, proxy: socket.socket) -> tuple[int | None, Limit | None]:
        child_ended, notify = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
        # The worker is stopped and continued around every timed call. Waking for that would add noise.
        signal.signal(signal.SIGCHLD, lambda *_: None)
        linux.ignore_stopped_children()
        os.set_blocking(self._output, False)
        poller = select.poll()
        for source in (control.fileno(), proxy.fileno(), self._output, child_ended):
            poller.register(source, select.POLLIN)
        next_check = time.monotonic() + _LIMIT_CHECK_S
        owner_gone = False
        while (exit_code := self._reap()) is None and not owner_gone:
            ready = dict(poller.poll(_LIMIT_CHECK_S * 1000))
            owner_gone = control.fileno() in ready
            if proxy.fileno() in ready and not serve_proxy(proxy, ProcessGroup(self._worker)):
                poller.unregister(proxy)
            if child_ended in ready:
                os.read(child_ended, 4096)
            if self._output in ready and not self._collect_output():
                poller.unregister(self._output)
            if time.monotonic() >= next_check:
                if exceeded := self._exceeded_limit():
                    return None, exceeded
                next_check = time.monotonic() + _LIMIT_CHECK_S
        return exit_code, None

    def _collect_output(self) -> bool:
        try:
            data = os.read(self._output, 1 << 16)
        except BlockingIOError:
            return False
        self._log.add(data)
        return bool(data)

    def _reap(self) -> int | None:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == self._worker:
                return os.waitstatus_to_exitcode(ended[1])
        return None

    def _exceeded_limit(self) -> Limit | None:
        if self._policy is None:
            return None
        processes = list(self._processes())
        if len(processes) > self._policy.processes:
            return "processes"
        if _hold_more_than(processes, self._policy.memory_bytes):
            return "memory"
        if self._scratch_on_host and _tree_bytes(self._scratch_on_host) > self._policy.scratch_bytes:
            return "scratch"
        return None

    def _processes(self) -> Iterator[int]:
        own = os.getpid()
        for pid in (int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()):
            with suppress(OSError):
                if pid != own and (own == 1 or os.getsid(pid) == self._worker):
                    yield pid

    def _end_everything(self) -> None:
        while True:
            # For PID 1 of a namespace, -1 means all other processes in it.
            for target in [-1] if os.getpid() == 1 else [-self._worker, *_children()]:
                with suppress(ProcessLookupError):
                    os.kill(target, signal.SIGKILL)
            try:
                os.wait()
            except ChildProcessError:
                return


def _children() -> list[int]:
    """Includes orphans, even from other process groups, since the supervisor is a subreaper."""
    try:
        return [int(pid) for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()]
    except OSError:
        return []


def _hold_more_than(processes: list[int], limit_bytes: int) -> bool:
    """Mapped files are left out, since the kernel can evict them. A page that forks share counts once."""
    resident = {pid: _resident_bytes(pid) for pid in processes}
    if sum(resident.values()) <= limit_bytes:  # the shares take a walk through all page tables
        return False
    total = 0
    for pid in processes:
        share = _sum_bytes(f"/proc/{pid}/smaps_rollup", b"Pss_Anon:", b"Pss_Shmem:")
        # An old kernel has no shares, and a process can hide its own. One that has ended holds nothing.
        total += share or _resident_bytes(pid)
    return max(total, *resident.values()) > limit_bytes


def _resident_bytes(pid: int) -> int:
    return _sum_bytes(f"/proc/{pid}/status", b"RssAnon:", b"RssShmem:")


def _sum_bytes(path: str, *fields: bytes) -> int:
    try:
        lines = Path(path).read_bytes().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) << 10 for line in lines if line.startswith(fields))


def _tree_bytes(root: Path) -> int:
    total = 0
    for folder, _, files in os.walk(root):
        total += 4096
        for name in files:
            with suppress(OSError):
                total += max(4096, Path(folder, name).lstat().st_blocks * 512)
    return total


def _remove_tree(root: Path) -> None:
    for folder, children, _ in os.walk(root):
        for child in (Path(folder, name) for name in children):
            if not child.is_symlink():
                with suppress(OSError):
                    child.chmod(0o700)  # a folder made without permissions could not be emptied
    shutil.rmtree(root, ignore_errors=True)
