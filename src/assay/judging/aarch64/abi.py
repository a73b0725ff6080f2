"""A call under the AArch64 calling convention: the memory that it is given, and what it did to that."""

import random
from collections.abc import Iterator, Mapping

import numpy

from assay.formats.cfunction.signature import Argument, Signature
from assay.judging.aarch64.inputs import ArgumentSample, Arrays
from assay.targets.aarch64.emulator import CONTROL, CONTROL_BYTES, LEAVE, STACK_BYTES, STACK_TOP
from assay.targets.aarch64.image import PAGE

RETURNED = "result"
_SPACING = 1 << 32  # all that lies between two arrays is a guard
_CANARY = b"\xa5"
_ENTRY, _LINK, _STACK, _VECTORS = 8 * 16, 8 * 30, 8 * 31, 8 * 32
_PRESERVED = {
    **{f"x{number}": 8 * number for number in range(19, 30)},
    "sp": _STACK,
    **{f"d{number}": _VECTORS + 16 * number for number in range(8, 16)},
}


def regions(signature: Signature) -> dict[int, int]:
    """The size at each address."""
    return {address: size for _, address, size in _regions(signature)}


def _regions(signature: Signature) -> Iterator[tuple[Argument, int, int]]:
    pointers = (each for each in signature.arguments if each.is_pointer)
    for number, argument in enumerate(pointers, 1):
        yield argument, number * _SPACING, argument.size_bytes + -argument.size_bytes % PAGE


class CallFrame:
    def __init__(self, signature: Signature, entry: int, values: Arrays, sample: ArgumentSample) -> None:
        self.memory: dict[int, bytes] = {}
        self._signature = signature
        self._places: dict[Argument, tuple[int, int]] = {}
        """The region of each array, and its offset there."""
        for argument, address, size in _regions(signature):
            pad = bytes.rjust if sample.at_end else bytes.ljust
            self.memory[address] = pad(values[argument.name].tobytes(), size, _CANARY)
            self._places[argument] = address, size - argument.size_bytes if sample.at_end else 0
        registers = bytearray(random.Random(sample.seed).randbytes(CONTROL_BYTES))
        for offset, content in self._passed(entry, values):
            registers[offset : offset + len(content)] = content
        self.memory[CONTROL] = bytes(registers)

    def outputs(self, after: Mapping[int, bytes]) -> Arrays:
        found = {
            each.name: numpy.frombuffer(
                after[address], each.element, each.size_bytes * 8 // each.bits, offset
            )
            .reshape(each.shape)
            .copy()
            for each, (address, offset) in self._places.items()
            if each.is_output
        }
        if kind := self._signature.returns:
            offset = _VECTORS if kind.startswith("float") else 0
            name = f"{RETURNED} of the call" if RETURNED in found else RETURNED
            found[name] = numpy.frombuffer(after[CONTROL], kind, 1, offset).reshape(()).copy()
        return found

    def clobbered(self, after: Mapping[int, bytes]) -> list[str]:
        before, now = self.memory[CONTROL], after[CONTROL]
        changed = [name for name, at in _PRESERVED.items() if before[at : at + 8] != now[at : at + 8]]
        return changed + ["fpcr"] * any(now[_LINK : _LINK + 8])

    def stray_write(self, after: Mapping[int, bytes]) -> tuple[int, str | None] | None:
        """The address of a byte that should not have changed, and the input that holds it, if one does."""
        for argument, (address, offset) in self._places.items():
            before, now = (numpy.frombuffer(each[address], numpy.uint8) for each in (self.memory, after))
            changed = before != now
            if argument.is_output:
                changed[offset : offset + argument.size_bytes] = False
            if changed.any():
                first = int(changed.argmax())
                return address + first, argument.name if 0 <= first - offset < argument.size_bytes else None
        return None

    def describe(self, address: int) -> str:
        for argument, (region, offset) in self._places.items():
            if abs(distance := address - region - offset) < _SPACING // 2:
                beyond = distance - argument.size_bytes
                if distance < 0:
                    return f"memory {-distance:,} bytes before the start of {argument.name}"
                if beyond < 0:  # QEMU may name the start of an access that crosses the end
                    return f"memory across the end of {argument.name}"
                return f"memory {f'{beyond:,} bytes' if beyond else 'just'} past the end of {argument.name}"
        if abs(address - STACK_TOP) < 2 * STACK_BYTES:
            return f"memory beyond its stack of {STACK_BYTES >> 20} MiB"
        return f"the address {address:#x}"

    def _passed(self, entry: int, values: Arrays) -> Iterator[tuple[int, bytes]]:
        floats = [each for each in self._signature.arguments if each.is_float and not each.is_pointer]
        for number, each in enumerate(floats):
            yield _VECTORS + 16 * number, values[each.name].tobytes()
        others = (each for each in self._signature.arguments if each not in floats)
        numbers = [sum(self._places[each]) if each.is_pointer else int(values[each.name]) for each in others]
        fixed = (_ENTRY, entry), (_LINK, LEAVE), (_STACK, STACK_TOP)
        for offset, number in (*zip(range(0, 64, 8), numbers, strict=False), *fixed):
            yield offset, (number % 2**64).to_bytes(8, "little")
