"""The process that runs one command within limits. Its supervisor then ends whatever is left."""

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

from assay.sandbox import linux
from assay.sandbox.channel import Channel
from assay.sandbox.supervisor import BoundedLog

MOST_MESSAGE_BYTES = 1 << 30
_POLL_S = 0.02


@dataclass(frozen=True)
class Order:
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
class Ran:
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
        """Also returns when no writer is left."""
        deadline = time.monotonic() + seconds
        while select.select([self._descriptor], [], [], max(0, deadline - time.monotonic()))[0]:
            data = os.read(self._descriptor, 1 << 20)
            self.log.add(data)
            if self._marker:
                self.marked = [self.marked, *self._marker.findall(self._unfinished + data)][-1]
                self._unfinished = (self._unfinished + data).rpartition(b"\n")[2][: 1 << 16]
            if not data or time.monotonic() >= deadline:
                return


def preload() -> None:
    """Importing this module is all that its server needs."""


def serve(descriptor: int) -> None:
    owner = Channel(descriptor)
    order = Order(**json.loads(owner.receive(limit=MOST_MESSAGE_BYTES).payload))
    owner.send(json.dumps(asdict(_run(order))).encode())


def _run(order: Order) -> Ran:
    scratch = tempfile.gettempdir()
    file = Path(scratch, order.file_name)
    file.write_text(order.text, "utf-8")
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)  # so that orphans are still counted
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # if memory runs out, the kernel should pick the compiler
        Path("/proc/self/oom_score_adj").write_text("1000")
    (ours, theirs), start, peak = os.pipe(), time.monotonic(), 0
    process = subprocess.Popen(
        ["/bin/sh", "-c", order.command.replace("{}", str(file))],
        stdout=theirs,
        stderr=theirs,
        cwd=order.folder,
        env={**order.environment, "TMPDIR": scratch},
    )
    output = _Output(ours, order.marker)
    exceeded: Literal["time", "memory"] | None = None
    while process.poll() is None and not exceeded:
        output.collect(_POLL_S)
        peak = max(peak, _tree_bytes())
        is_late = time.monotonic() - start > order.timeout_s and process.poll() is None
        exceeded = "memory" if peak > order.memory_bytes else "time" if is_late else None
    seconds = time.monotonic() - start
    output.collect(0)
    log = output.log.text().replace(f"{scratch}/", "")
    return Ran(
        None if exceeded else process.returncode,
        exceeded,
        seconds,
        peak,
        log,
        output.marked.decode(errors="replace"),
    )


def _tree_bytes() -> int:
    """What all of this process's descendants hold in memory."""
    children: dict[int, list[tuple[int, int]]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208 - it runs fifty times a second
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
            fields = file.read().rpartition(b")")[2].split()
            children.setdefault(int(fields[1]), []).append((int(name), int(fields[21])))
    pages, parents = 0, [os.getpid()]
    while parents:
        for child, resident in children.pop(parents.pop(), []):
            pages += resident
            parents.append(child)
    return pages * resource.getpagesize()
