"""The process that runs one command and enforces its limits. Its supervisor kills what is left."""

import json
import os
import re
import resource
import select
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import psutil

from assay.sandbox import linux
from assay.sandbox.channel import Channel
from assay.sandbox.supervisor import BoundedLog

MOST_MESSAGE_BYTES = 1 << 30
_POLL_S = 0.02


@dataclass(frozen=True)
class CommandRequest:
    command: str
    folder: str
    environment: dict[str, str]
    file_name: str
    text: str
    timeout_s: float
    memory_bytes: int
    marker: str = ""
    """The last line of output that starts with this is kept, however long the output is."""


@dataclass(frozen=True)
class CommandRun:
    status: int | None
    """Negative for a signal, and None if it was stopped."""
    exceeded: Literal["time", "memory"] | None
    seconds: float
    peak_bytes: int
    log: str
    marked: str


class _Output:
    def __init__(self, descriptor: int, marker: str) -> None:
        self.log = BoundedLog()
        self.marked = b""
        self._descriptor = descriptor
        self._marker = (
            re.compile(b"^" + re.escape(marker.encode()) + b".*\n", re.MULTILINE) if marker else None
        )
        self._unfinished = b""

    def collect(self, seconds: float) -> None:
        """Reads output for this long, or until the pipe is closed."""
        deadline = time.monotonic() + seconds
        while select.select([self._descriptor], [], [], max(0, deadline - time.monotonic()))[0]:
            data = os.read(self._descriptor, 1 << 20)
            self.log.add(data)
            if self._marker:
                self.marked = [self.marked, *self._marker.findall(self._unfinished + data)][-1]
                self._unfinished = (self._unfinished + data).rpartition(b"\n")[2][: 1 << 16]
            if not data or time.monotonic() >= deadline:
                return


def serve(descriptor: int) -> None:
    owner = Channel(descriptor)
    request = CommandRequest(**json.loads(owner.receive(limit=MOST_MESSAGE_BYTES).payload))
    owner.send(json.dumps(asdict(_run(request))).encode())


def _run(request: CommandRequest) -> CommandRun:
    scratch = tempfile.gettempdir()
    file = Path(scratch, request.file_name)
    file.write_text(request.text, "utf-8")
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)  # so that orphans are still counted
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    linux.prefer_for_oom_kill()
    read_end, write_end = os.pipe()
    start, peak = time.monotonic(), 0
    process = subprocess.Popen(
        ["/bin/sh", "-c", request.command.replace("{}", str(file))],
        stdout=write_end,
        stderr=write_end,
        cwd=request.folder,
        env={**request.environment, "TMPDIR": scratch},
    )
    output = _Output(read_end, request.marker)
    exceeded: Literal["time", "memory"] | None = None
    while process.poll() is None and not exceeded:
        output.collect(_POLL_S)
        peak = max(peak, _descendants_rss_bytes())
        is_late = time.monotonic() - start > request.timeout_s and process.poll() is None
        exceeded = "memory" if peak > request.memory_bytes else "time" if is_late else None
    seconds = time.monotonic() - start
    output.collect(0)
    log = output.log.text().replace(f"{scratch}/", "")
    status = None if exceeded else process.returncode
    return CommandRun(status, exceeded, seconds, peak, log, output.marked.decode(errors="replace"))


def _descendants_rss_bytes() -> int:
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):  # it has just ended
            total += process.memory_info().rss
    return total
