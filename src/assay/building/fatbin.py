"""Finds the device code that nvcc has put into a binary."""

import re
import struct
from collections.abc import Iterator

MACHINE_CODE = 2

_HEADER = struct.Struct("<IHHQ")
_ENTRY = struct.Struct("<HHIQ")
_START = struct.pack("<IHH", 0xBA55ED50, 1, _HEADER.size)


def entries(binary: bytes) -> Iterator[tuple[int, bytes]]:
    """The kind of each, and its content, which may be compressed."""
    for found in re.finditer(re.escape(_START), binary):
        position = found.start() + _HEADER.size
        end = min(position + _HEADER.unpack_from(binary, found.start())[3], len(binary))
        while position + _ENTRY.size <= end:
            kind, _, header_bytes, payload_bytes = _ENTRY.unpack_from(binary, position)
            yield kind, binary[position + header_bytes : position + header_bytes + payload_bytes]
            position += max(header_bytes + payload_bytes, _ENTRY.size)
