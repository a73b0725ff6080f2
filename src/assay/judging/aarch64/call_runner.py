"""Calls one image, and checks its use of memory, registers and instructions, but not its answer."""

import signal
import struct
import time
from dataclasses import dataclass

from assay.formats.cfunction.signature import Signature
from assay.judging.aarch64.abi import CallFrame, regions
from assay.judging.aarch64.inputs import ArgumentSample, Arrays
from assay.judging.aarch64.toolchain import Aarch64Toolchain
from assay.judging.referee.errors import WorkerFault
from assay.targets.aarch64.emulator import CONTROL, FAULT, LEAVE, Called, Emulator
from assay.targets.aarch64.execution import MOST_BLOCKS, MOST_INSTRUCTIONS, Words
from assay.targets.aarch64.image import Image
from assay.targets.aarch64.instructions import forbidden
from assay.verdict import Status

_TRACED_CALL_S = 60.0
_TOO_LONG = (
    f"One call executes more than {MOST_INSTRUCTIONS:,} instructions or {MOST_BLOCKS:,} blocks, "
    "which is too many to trace."
)


@dataclass(frozen=True)
class EmulatedResult:
    outputs: Arrays
    trace: Words | None


class EmulatedRunner:
    def __init__(
        self, toolchain: Aarch64Toolchain, signature: Signature, image: Image, limit_s: float
    ) -> None:
        """`limit_s` is for all of the calls that are not traced."""
        self.spent_s = 0.0
        self.layers: tuple[str, ...] = ()
        self._toolchain = toolchain
        self._signature = signature
        self._image = image
        self._limit_s = limit_s
        self._emulators: dict[bool, Emulator] = {}
        self._reached: dict[int, int] = {}

    def call(self, values: Arrays, sample: ArgumentSample, *, traced: bool = False) -> EmulatedResult:
        """Raises WorkerFault."""
        frame, emulator = (
            CallFrame(self._signature, self._image.entry, values, sample),
            self._emulator(traced),
        )
        start = time.monotonic()
        called = emulator.call(frame.memory, _TRACED_CALL_S if traced else self._limit_s - self.spent_s)
        self.spent_s += 0.0 if traced else time.monotonic() - start
        if called.memory is None:
            self._emulators.pop(traced).close()
        self._check_instructions(called)
        after = self._check_return(called, frame, traced)
        if registers := frame.clobbered(after):
            reason = f"It returns with {', '.join(registers)} changed, which a function must preserve."
            raise WorkerFault(Status.RULE_VIOLATION, reason)
        if stray := frame.stray_write(after):
            if stray[1]:
                raise WorkerFault(Status.WRONG_ANSWER, f"It writes to the input {stray[1]}, which is const.")
            raise WorkerFault(Status.MEMORY_FAULT, f"It writes to {frame.describe(stray[0])}.")
        trace = called.execution.trace(self._image) if traced else None
        if traced and trace is None:
            raise WorkerFault(Status.TIMEOUT, _TOO_LONG)
        return EmulatedResult(frame.outputs(after), trace)

    def check_against_core(self) -> None:
        """The emulator knows instructions that the core lacks."""
        texts = self._toolchain.model.disassembler.texts(self._reached.values())
        for address, word in self._reached.items():
            if texts[word] is None:
                what = f"The instruction {word:#010x} at {self._image.place(address)}"
                raise WorkerFault(
                    Status.RUNTIME_ERROR, f"{what} does not exist on the {self._toolchain.core.title}."
                )

    def close(self) -> None:
        while self._emulators:
            self._emulators.popitem()[1].close()

    def _emulator(self, traced: bool) -> Emulator:
        if traced not in self._emulators:
            toolchain, shared = self._toolchain, regions(self._signature)
            emulator = Emulator(
                toolchain.tools, toolchain.core, toolchain.setup.harness, self._image, shared, traces=traced
            )
            self._emulators[traced], self.layers = emulator, emulator.process.layers
        return self._emulators[traced]

    def _check_instructions(self, called: Called) -> None:
        reached = called.execution.reached(self._image)
        for address, word in reached.items() - self._reached.items():
            if action := forbidden(word):
                raise WorkerFault(
                    Status.RULE_VIOLATION, f"It {action} at {self._shown(address)}, which no kernel may."
                )
        self._reached |= reached

    def _check_return(self, called: Called, frame: CallFrame, traced: bool) -> dict[int, bytes]:
        execution = called.execution
        way_out = execution.way_out(self._image)
        if way_out not in (None, LEAVE, FAULT):
            raise WorkerFault(Status.RULE_VIOLATION, f"It jumps out of its own code, to {way_out:#x}.")
        if execution.is_too_long or (called.is_late and traced):
            raise WorkerFault(Status.TIMEOUT, _TOO_LONG)
        if called.is_late:
            last = next(filter(self._image.holds_code_at, reversed(execution.lengths)), self._image.entry)
            reason = (
                f"It was still running after {self._limit_s:.3g} s, and had got to {self._image.place(last)}."
            )
            raise WorkerFault(Status.TIMEOUT, reason)
        if called.memory is None or way_out is None:
            raise WorkerFault(Status.RUNTIME_ERROR, "The emulator ended before the call had returned.")
        if way_out == FAULT:
            raise self._fault(frame, *struct.unpack_from("<3Q", called.memory[CONTROL]))
        return called.memory

    def _fault(self, frame: CallFrame, number: int, address: int, counter: int) -> WorkerFault:
        if not self._image.holds_code_at(counter) or counter % 4 or not self._image.word_at(counter):
            reason = f"It gets to {self._image.place(counter)}, where it has no code."
            return WorkerFault(Status.RUNTIME_ERROR, f"{reason} Is `ret` missing, or x30 lost?")
        if number in (signal.SIGSEGV, signal.SIGBUS):
            aligned = "" if number == signal.SIGSEGV else ", which is not aligned"
            return WorkerFault(
                Status.MEMORY_FAULT,
                f"It touches {frame.describe(address)}{aligned}, at {self._shown(counter)}.",
            )
        return WorkerFault(Status.RUNTIME_ERROR, f"It traps at {self._shown(counter)}.")

    def _shown(self, address: int) -> str:
        word = self._image.word_at(address)
        text = self._toolchain.model.disassembler.texts([word])[word]
        return f"{self._image.place(address)} (`{text or f'.inst {word:#010x}'}`)"
