"""Reads a candidate's own device code, from its extensions and from Triton's cache."""

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

import torch

_MOST_CHARACTERS = 32 << 20
_USAGE = re.compile(r"Function ([^\s:]+):\s+REG:\d+ STACK:(\d+) SHARED:\d+ LOCAL:(\d+)")


class MachineCode:
    def __init__(self, cuobjdump: str | None, libraries: Sequence[Path], triton_cache: Path) -> None:
        self._cuobjdump = cuobjdump
        self._libraries = libraries
        self._triton_cache = triton_cache

    def local_bytes(self) -> dict[str, int]:
        """Each thread's stack and local memory, by the kernel's name as the profiler gives it."""
        usages = _USAGE.findall(self._dump("-res-usage", self._binaries()))
        return {torch._C._demangle(name): int(stack) + int(local) for name, stack, local in usages}

    def ptx(self) -> str:
        from_triton = (path.read_text() for path in sorted(self._triton_cache.rglob("*.ptx")))
        return "\n".join([self._dump("-ptx", self._libraries), *from_triton]).strip()[:_MOST_CHARACTERS]

    def sass(self) -> str:
        return self._dump("-sass", self._binaries()).strip()[:_MOST_CHARACTERS]

    def _binaries(self) -> list[Path]:
        return [*self._libraries, *sorted(self._triton_cache.rglob("*.cubin"))]

    def _dump(self, flag: str, binaries: Sequence[Path]) -> str:
        """cuobjdump fails on a library without device code, which then adds nothing."""
        commands = [[self._cuobjdump, flag, str(path)] for path in binaries] if self._cuobjdump else []
        return "".join(
            subprocess.run(each, capture_output=True, text=True, check=False).stdout for each in commands
        )
