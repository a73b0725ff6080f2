"""A linked program as the emulator needs it: bytes at addresses."""

import struct
from collections.abc import Iterator

from pydantic import ConfigDict
from typing_extensions import Self

from assay.problem import Record

PAGE = 1 << 16
"""The largest page size that a host may have."""
BASE = 0x1000_0000
MOST_BYTES = 16 << 20

_HEADER = struct.Struct("<32xQQ8xH2xH")
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<IBxHQ8x")
_LOADED, _SYMBOL_TABLE = 1, 2
_EXECUTABLE, _WRITABLE = 1, 2
_INDIRECT_FUNCTION = 10


class Unloadable(Exception):
    """The message is for the program's author."""


class ElfSegment(Record):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    address: int
    size: int
    content: bytes
    """The rest of `size` is zeros."""
    writable: bool


class Image(Record):
    entry: int
    code: ElfSegment
    """The only executable segment."""
    data: tuple[ElfSegment, ...]
    labels: dict[int, str]

    @classmethod
    def of(cls, elf: bytes, entry: str) -> Self:
        """Raises Unloadable."""
        code, data = list[ElfSegment](), list[ElfSegment]()
        for segment, is_code in _segments(elf):
            if not BASE <= segment.address <= segment.address + segment.size <= BASE + MOST_BYTES:
                raise Unloadable(f"Its code and data take more than {MOST_BYTES >> 20} MiB.")
            (code if is_code else data).append(segment)
        symbols = list(_symbols(elf))
        if indirect := [name for name, _, kind in symbols if kind == _INDIRECT_FUNCTION]:
            raise Unloadable(f"It uses {max(indirect)[:80]}, which needs the C library's start-up code.")
        start = next((address for name, address, _ in reversed(symbols) if name == entry), None)
        if start is None:
            raise Unloadable(f"It defines no function named {entry}.")
        if len(code) != 1 or start % 4 or not 0 <= start - code[0].address < len(code[0].content):
            raise Unloadable(f"{entry} must lie in .text, at a multiple of 4, and no code may be writable.")
        labels = {address: name[:80] for name, address, _ in symbols if name[0] != "$"} | {start: entry}
        return cls(entry=start, code=code[0], data=tuple(data), labels=labels)

    def holds_code_at(self, address: int) -> bool:
        return 0 <= address - self.code.address <= len(self.code.content) - 4

    def word_at(self, address: int) -> int:
        offset = address - self.code.address
        return int.from_bytes(self.code.content[offset : offset + 4], "little")

    def place(self, address: int) -> str:
        start = max((each for each in self.labels if self.code.address <= each <= address), default=None)
        if start is None or not self.holds_code_at(address):
            return f"{address:#x}"
        return f"{self.labels[start]}+{address - start:#x}"


def _segments(elf: bytes) -> Iterator[tuple[ElfSegment, bool]]:
    table, _, count, _ = _HEADER.unpack_from(elf)
    for kind, flags, offset, address, stored, size in _table(_SEGMENT, elf, table, count * _SEGMENT.size):
        if kind == _LOADED and size:
            content, writable = elf[offset : offset + stored], bool(flags & _WRITABLE)
            segment = ElfSegment(address=address, size=size, content=content, writable=writable)
            yield segment, bool(flags & _EXECUTABLE) and not writable


def _symbols(elf: bytes) -> Iterator[tuple[str, int, int]]:
    """The name, address and type of each defined symbol. Global ones come last."""
    _, table, _, count = _HEADER.unpack_from(elf)
    sections = _table(_SECTION, elf, table, count * _SECTION.size)
    for _, offset, size, names in (section for section in sections if section[0] == _SYMBOL_TABLE):
        for name, info, section, address in _table(_SYMBOL, elf, offset, size):
            start = sections[names][1] + name
            if section and (text := elf[start : start + 1000].partition(b"\0")[0]):
                yield text.decode(errors="replace"), address, info & 0xF


def _table(entry: struct.Struct, elf: bytes, offset: int, size: int) -> list[tuple[int, ...]]:
    return list(entry.iter_unpack(elf[offset : offset + size]))
