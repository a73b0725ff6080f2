"""Removes source text and paths from a binary, and checks that it holds no PTX or debug information."""

import re
from collections.abc import Sequence
from pathlib import Path

from assay.building import fatbin

_DEBUG_SECTIONS = re.compile(rb"\.(?:nv_debug_\w+|debug_(?:line|info|str))\0")
# torch's checks quote their condition, even when they are given a message.
_QUOTED_CONDITIONS = (
    re.compile(rb"Expected ([^\0]+) to be true, but got false\."),
    re.compile(rb"(?<=\0)([ -~]+)(?: INTERNAL ASSERT FAILED| CHECK FAILED) at "),
)


def scrub(binary: bytes, folders: Sequence[Path]) -> bytes:
    """Overwrites each string with as many question marks, so that no offset changes."""
    content = bytearray(binary)
    for pattern in _QUOTED_CONDITIONS:
        for found in pattern.finditer(binary):
            content[found.start(1) : found.end(1)] = b"?" * len(found[1])
    for name in sorted((bytes(folder) + b"/" for folder in folders), key=len, reverse=True):
        content = content.replace(name, b"?" * (len(name) - 1) + b"/")
    return bytes(content)


def what_reveals(binary: bytes) -> str:
    """What in the binary could reveal its source. Empty if it holds only machine code."""
    if any(kind != fatbin.MACHINE_CODE for kind, _ in fatbin.entries(binary)):
        return "PTX or other intermediate code"
    return "line tables or debug information" if _DEBUG_SECTIONS.search(binary) else ""
