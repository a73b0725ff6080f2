"""Runs programs, such as compilers, in a sandbox that holds nothing but the files given."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from assay.sandbox.channel import Channel, ChannelError, PeerLate
from assay.sandbox.pausing import wait_with_hook
from assay.sandbox.policy import Policy
from assay.sandbox.processes import ForkServer, Process
from assay.sandbox.supervisor import LOG_BYTES

MAX_FILE_BYTES = 1 << 30
_SUCCEEDED, _FAILED, _PRESENT, _ABSENT = b"ok", b"failed", b"present", b"absent"

_START_S = 60.0

_server = ForkServer(preload=__name__)
lend_server, borrow_server = _server.lend, _server.borrow


@dataclass(frozen=True)
class CommandResult:
    ok: bool
    timed_out: bool
    log: str
    outputs: dict[str, bytes]


def warm_up() -> None:
    """Start the server in the background, for a caller who expects to run commands soon."""
    _server.start()


def layers_in_force() -> tuple[str, ...]:
    """The isolation layers that this host provides, found by starting a sandbox."""
    process = _server.spawn("os:getpid", [], policy=Policy())
    try:
        return process.layers
    finally:
        process.end()


def run_commands(
    stages: Sequence[Sequence[Sequence[str]]],
    *,
    files: Mapping[str, bytes],
    outputs: Sequence[str],
    readable: Sequence[Path] = (),
    env: Mapping[str, str] | None = None,
    gpu_tools: bool = False,
    stops_at_failure: bool = False,
    timeout_s: float,
) -> CommandResult:
    """Run the stages in order until one fails, and the commands of a stage side by side.

    They start in a fresh folder that holds `files`. Those of `outputs` that exist afterwards are returned.
    `gpu_tools` is for programs that run another on the GPU and talk to it.
    With `stops_at_failure`, a command that fails does not wait for the rest of its stage.
    """
    policy = Policy(
        readable=tuple(str(path.absolute()) for path in readable),
        environment=dict(env or {}),
        gpu=gpu_tools,
        gpu_tools=gpu_tools,
    )
    ours, theirs = Channel.pair()
    with closing(theirs):
        process = _server.spawn(f"{__name__}:_serve", [theirs.fileno()], policy=policy)
    ok, timed_out, produced = False, False, {}
    try:
        process.wait_until_started()
        deadline = time.monotonic() + timeout_s
        request = {"stages": stages, "files": list(files), "outputs": outputs, "stops": stops_at_failure}
        for payload in (json.dumps(request, default=list).encode(), *files.values()):
            ours.send(payload, deadline=deadline)
        _, deadline = wait_with_hook([ours], process.group, deadline)
        succeeded = _receive(ours, deadline) == _SUCCEEDED
        produced = {
            name: _receive(ours, deadline) for name in outputs if _receive(ours, deadline) == _PRESENT
        }
        ok = succeeded
    except ChannelError as error:
        timed_out = isinstance(error, PeerLate)
    finally:
        exit_info = process.end()
        ours.close()
    note = f"\nStopped: the limit on {exit_info.exceeded} was passed." if exit_info.exceeded else ""
    return CommandResult(ok, timed_out, exit_info.log + note, produced)


def start_program(
    command: Sequence[str], *, program: bytes, readable: Sequence[Path], stdio: int, errors: int
) -> Process:
    """Starts a command in a folder with an executable named `program`. `stdio` is its stdin and stdout."""
    policy = Policy(readable=tuple(map(str, readable)))
    ours, theirs = Channel.pair()
    with closing(ours), closing(theirs):
        process = _server.spawn(f"{__name__}:_exec_program", [theirs.fileno(), stdio, errors], policy=policy)
        process.wait_until_started()
        for payload in (json.dumps(command).encode(), program):
            ours.send(payload, deadline=time.monotonic() + _START_S)
    return process


def _exec_program(descriptor: int, stdio: int, errors: int) -> None:
    owner = Channel(descriptor)
    command = json.loads(_receive(owner))
    with os.fdopen(os.open("program", os.O_WRONLY | os.O_CREAT, 0o700), "wb") as file:
        file.write(_receive(owner))
    for source, stream in ((stdio, 0), (stdio, 1), (errors, 2)):
        os.dup2(source, stream)
    os.execv(command[0], command)


def _receive(channel: Channel, deadline: float | None = None) -> bytes:
    frame = channel.receive(limit=MAX_FILE_BYTES, deadline=deadline)
    frame.close()
    return frame.payload


def _serve(descriptor: int) -> None:
    owner = Channel(descriptor)
    request = json.loads(_receive(owner))
    for name in request["files"]:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(_receive(owner))
    succeeded = all(_run_stage(stage, stops_at_failure=request["stops"]) for stage in request["stages"])
    owner.send(_SUCCEEDED if succeeded else _FAILED)
    for output in map(Path, request["outputs"]):
        present = output.is_file() and output.stat().st_size <= MAX_FILE_BYTES
        owner.send(_PRESENT if present else _ABSENT)
        if present:
            owner.send(output.read_bytes())


def _run_stage(commands: Sequence[Sequence[str]], *, stops_at_failure: bool) -> bool:
    with ExitStack() as stack:
        logs = [stack.enter_context(tempfile.TemporaryFile()) for _ in commands]
        started = [_start(command, log) for command, log in zip(commands, logs, strict=True)]
        running = {process.pid for process in started if process}
        has_failed = None in started
        while running and not (has_failed and stops_at_failure):
            ended, status = os.wait()
            has_failed |= ended in running and status != 0
            running.discard(ended)
        for process, log in zip(started, logs, strict=True):
            if process is None or process.pid not in running:
                os.write(1, os.pread(log.fileno(), LOG_BYTES // 2, 0))
    return not has_failed


def _start(command: Sequence[str], log: IO[bytes]) -> subprocess.Popen[bytes] | None:
    try:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    except OSError as error:
        os.write(log.fileno(), f"{command[0]}: {error.strerror}\n".encode())
        return None
