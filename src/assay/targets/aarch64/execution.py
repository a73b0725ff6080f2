"""Reads QEMU's log of one call: the blocks that it translated and, if it traces, each that it executed."""

import re
from array import array

import numpy
from numpy.typing import NDArray

from assay.targets.aarch64.image import Image

MOST_BLOCKS = 3_000_000
MOST_INSTRUCTIONS = 20_000_000

Words = NDArray[numpy.uint32]

_EXECUTED = re.compile(rb"^Trace \d+: \S+ \[\w+/(\w+)/", re.MULTILINE)
# A QEMU with a disassembler shows a line for each instruction, and one without shows their bytes.
_TRANSLATED = re.compile(rb"\nIN: *\n(0x\w+)(:.*\n(?:0x.*\n|OBJD-T: \w+\n)*)\n")
_BYTES = re.compile(rb"OBJD-T: (\w+)")


class Execution:
    def __init__(self) -> None:
        self.lengths: dict[int, int] = {}
        """Instructions in each block, by its address, in the order of their first execution."""
        self._executed = array("Q")
        self._unread = b"\n"

    @property
    def is_too_long(self) -> bool:
        return len(self._executed) > MOST_BLOCKS

    def feed(self, log: bytes) -> None:
        text = self._unread + log
        end = text.rfind(b"\n")
        if (last := text.rfind(b"\nIN:")) >= 0 and text.find(b"\n\n", last) < 0:
            end = last
        text, self._unread = text[: end + 1], text[end:]
        for address, lines in _TRANSLATED.findall(text) if last >= 0 else ():
            length = sum(map(len, _BYTES.findall(lines))) // 8 or lines.count(b"\n")
            self.lengths[int(address, 16)] = max(length, self.lengths.get(int(address, 16), 0))
        self._executed.extend([int(address, 16) for address in _EXECUTED.findall(text)])

    def way_out(self, image: Image) -> int | None:
        """The first block that ran outside the image's code, after the entry point was reached."""
        order = self._executed or array("Q", self.lengths)
        inside = dict.fromkeys(order[order.index(image.entry) :] if image.entry in order else ())
        return next((address for address in inside if not image.holds_code_at(address)), None)

    def reached(self, image: Image) -> dict[int, int]:
        """The image's instructions that ran, by address. A fault may have cut the last block short."""
        return {
            address: image.word_at(address)
            for start, length in self.lengths.items()
            for address in range(start, start + 4 * length, 4)
            if image.holds_code_at(start)
        }

    def trace(self, image: Image) -> Words | None:
        """The image's instructions in the order of execution. None if there are too many."""
        starts = numpy.array(sorted(filter(image.holds_code_at, self.lengths)), numpy.uint64)
        executed = numpy.frombuffer(self._executed, numpy.uint64)
        executed = executed[numpy.isin(executed, starts)]
        block_lengths = numpy.array([self.lengths[start] for start in starts.tolist()])
        lengths = block_lengths[starts.searchsorted(executed)]
        if lengths.sum() > MOST_INSTRUCTIONS:
            return None
        firsts = (executed.astype(numpy.int64) - image.code.address) // 4
        positions = numpy.repeat(firsts - (lengths.cumsum() - lengths), lengths) + numpy.arange(lengths.sum())
        content = image.code.content
        # The last block may run on into the zeros after the code.
        words: Words = numpy.frombuffer(content + bytes(4 - len(content) % 4), "<u4")
        return numpy.asarray(words.take(positions, mode="clip"))
