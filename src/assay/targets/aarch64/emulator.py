"""Runs the harness and a kernel under QEMU, in a sandbox that gets inputs and never expected outputs."""

import select
import signal
import socket
import struct
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import resources

from assay.errors import MachineError
from assay.sandbox.commands import start_program
from assay.targets.aarch64.cores import Core
from assay.targets.aarch64.execution import Execution
from assay.targets.aarch64.image import PAGE, Image
from assay.targets.aarch64.tools import Tools

HARNESS = 0x40_0000
ENTER = HARNESS + PAGE
LEAVE, FAULT = ENTER + 0x400, ENTER + 0x800
"""The kernel returns to LEAVE. FAULT is the signal handler."""
CONTROL, THREAD_DATA, SIGNAL_STACK = 0x80_0000, 0x90_0000, 0xA0_0000
CONTROL_BYTES = 32 * 8 + 32 * 16
"""x0 to x30 and sp, and then q0 to q31. On return, FPCR takes the place of x30."""
STACK_TOP, STACK_BYTES = 0x800_0000, 8 << 20

_READ, _WRITE, _SIGALTSTACK, _SIGACTION, _CLONE, _MMAP, _MPROTECT = 63, 64, 132, 134, 220, 222, 226
_READABLE, _WRITABLE, _EXECUTABLE = 1, 2, 4
_SHARED, _PRIVATE, _FIXED_AND_ANONYMOUS = 1, 2, 0x30
_WITH_DETAILS_ON_OWN_STACK = 0x0800_0004
_FAULTS = (signal.SIGILL, signal.SIGTRAP, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)
_START_S = 60.0
_BATCH_DELAY_S = 0.0003  # QEMU writes each line by itself, and waking for each would cost more than they do


@dataclass(frozen=True)
class Called:
    execution: Execution
    memory: dict[int, bytes] | None
    """The memory that was passed in, after the call. None if the call did not finish."""
    is_late: bool = False


def harness_source() -> str:
    return resources.files(__package__).joinpath("harness.s").read_text("utf-8")


def build_harness(tools: Tools) -> bytes:
    names = {"HARNESS": HARNESS, "ENTER": ENTER, "LEAVE": LEAVE, "FAULT": FAULT}
    names |= {"CONTROL": CONTROL, "THREAD_DATA": THREAD_DATA}
    result = tools.run(
        [tools.assembler, *(f"--defsym={name}={value}" for name, value in names.items()), "harness.s"],
        [tools.linker, "-s", "-z", "separate-code", f"-Ttext={HARNESS:#x}", "a.out", "-o", "harness"],
        files={"harness.s": harness_source()},
        outputs=["harness"],
    )
    if not result.ok:
        raise MachineError(f"The harness for AArch64 does not build: {result.log.strip()[:400]}")
    return result.outputs["harness"]


class Emulator:
    def __init__(
        self,
        tools: Tools,
        core: Core,
        harness: bytes,
        image: Image,
        shared: Mapping[int, int],
        *,
        traces: bool,
    ) -> None:
        """`shared` maps the address of each region that calls read and write to its size."""
        # Not pipes: the kernel under test could reopen one through /proc, and drain its own log.
        (self._stdio, their_stdio), (self._log, their_log) = socket.socketpair(), socket.socketpair()
        their_log.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 22)
        logged = "in_asm,exec,nochain" if traces else "in_asm"
        command = [tools.qemu, "-cpu", core.for_qemu, "-d", logged, "-dfilter", f"{ENTER:#x}..{2**64 - 1:#x}"]
        with their_stdio, their_log:
            self.process = start_program(
                [*command, "./program"],
                program=harness,
                readable=tools.readable,
                stdio=their_stdio.fileno(),
                errors=their_log.fileno(),
            )
        self._stdio.setblocking(False)
        self._log.setblocking(False)
        messages = bytearray()
        loading = _load_commands(image, shared) + _command(_WRITE, 0, CONTROL, 1)
        if self._exchange(loading, 1, time.monotonic() + _START_S, messages) is None:
            self.close()
            raise MachineError(f"QEMU does not start: {messages.decode(errors='replace').strip()[-300:]}")

    def call(self, memory: Mapping[int, bytes], limit_s: float) -> Called:
        """Writes `memory` and calls the kernel. After a call that did not finish, no other can follow."""
        commands = [
            *(_write_command(address, content) for address, content in memory.items()),
            _command(_CLONE, signal.SIGCHLD),
            *(_command(_WRITE, 0, address, len(content)) for address, content in memory.items()),
        ]
        execution, deadline = Execution(), time.monotonic() + limit_s
        answer = self._exchange(b"".join(commands), sum(map(len, memory.values())), deadline, execution)
        if answer is None:
            return Called(execution, None, is_late=time.monotonic() >= deadline)
        after, start = {}, 0
        for address, content in memory.items():
            after[address], start = answer[start : start + len(content)], start + len(content)
        return Called(execution, after)

    def close(self) -> None:
        self.process.end()
        self._stdio.close()
        self._log.close()

    def _exchange(
        self, commands: bytes, size: int, deadline: float, log: Execution | bytearray
    ) -> bytes | None:
        unsent, answer = memoryview(commands), bytearray()
        poller = select.poll()
        poller.register(self._log, select.POLLIN)
        while len(answer) < size:
            if time.monotonic() >= deadline or (isinstance(log, Execution) and log.is_too_long):
                return None
            poller.register(self._stdio, select.POLLIN | (select.POLLOUT if unsent else 0))
            has_data = self._stdio.fileno() in dict(poller.poll(200))
            try:
                with suppress(BlockingIOError):
                    unsent = unsent[self._stdio.send(unsent, socket.MSG_NOSIGNAL) :] if unsent else unsent
                with suppress(BlockingIOError):
                    answer += (part := self._stdio.recv(size - len(answer)))
                    if not part:
                        return None
            except ConnectionError:
                return None
            finally:
                self._drain(log)
            if not has_data:
                time.sleep(_BATCH_DELAY_S)
        return bytes(answer)

    def _drain(self, log: Execution | bytearray) -> None:
        """One read takes all that a socket can hold."""
        with suppress(BlockingIOError, ConnectionError):
            (log.feed if isinstance(log, Execution) else log.extend)(self._log.recv(1 << 24))


def _command(number: int, *arguments: int) -> bytes:
    return struct.pack("<7q", number, *arguments, *[0] * (6 - len(arguments)))


def _write_command(address: int, content: bytes) -> bytes:
    return _command(_READ, 0, address, len(content)) + content if content else b""


def _pages(address: int, size: int) -> Sequence[int]:
    return address - address % PAGE, address % PAGE + size


def _mmap_command(address: int, size: int, sharing: int = _PRIVATE) -> bytes:
    return _command(_MMAP, *_pages(address, size), _READABLE | _WRITABLE, sharing | _FIXED_AND_ANONYMOUS, -1)


def _load_commands(image: Image, shared: Mapping[int, int]) -> bytes:
    segments = image.code, *image.data
    read_only = [segment for segment in image.data if not segment.writable]
    return b"".join(
        [
            *(_mmap_command(segment.address, segment.size) for segment in segments),
            *(_write_command(segment.address, segment.content) for segment in segments),
            *(_command(_MPROTECT, *_pages(each.address, each.size), _READABLE) for each in read_only),
            _command(_MPROTECT, *_pages(image.code.address, image.code.size), _READABLE | _EXECUTABLE),
            *(_mmap_command(address, size, _SHARED) for address, size in {**shared, CONTROL: PAGE}.items()),
            *(_mmap_command(address, PAGE) for address in (THREAD_DATA, SIGNAL_STACK)),
            _mmap_command(STACK_TOP - STACK_BYTES, STACK_BYTES),
            _write_command(CONTROL, struct.pack("<3Q", SIGNAL_STACK, 0, PAGE)),
            _command(_SIGALTSTACK, CONTROL),
            _write_command(CONTROL, struct.pack("<4Q", FAULT, _WITH_DETAILS_ON_OWN_STACK, 0, 0)),
            *(_command(_SIGACTION, fault, CONTROL, 0, 8) for fault in _FAULTS),
        ]
    )
