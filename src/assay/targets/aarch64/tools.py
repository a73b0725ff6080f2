"""Finds the cross compilers, the emulator and the model."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from typing_extensions import Self

from assay.building.compilers import fingerprint
from assay.errors import MachineError
from assay.problem import Record
from assay.sandbox.commands import CommandResult, run_commands

TRIPLE = "aarch64-linux-gnu"
ADVICE = (
    "On Debian or Ubuntu: apt install gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user clang-22 llvm-22"
)
LIMIT_S = 120.0
_PROGRAMS = {
    "gcc": f"{TRIPLE}-gcc",
    "assembler": f"{TRIPLE}-as",
    "linker": f"{TRIPLE}-ld",
    "clang": "clang",
    "mc": "llvm-mc",
    "mca": "llvm-mca",
    "qemu": "qemu-aarch64",
}
_PREFIX_PARTS = ("bin", "lib", "libexec", "include", TRIPLE)


class Tools(Record):
    gcc: str
    assembler: str
    linker: str
    clang: str
    mc: str
    mca: str
    qemu: str

    @classmethod
    def find(cls) -> Self:
        """Raises MachineError, which names those that are missing."""
        programs = _programs_on_path()
        found = {role: _newest(name, programs) for role, name in _PROGRAMS.items()}
        if missing := [_PROGRAMS[role] for role, path in found.items() if path is None]:
            raise MachineError(f"The aarch64 target needs {', '.join(missing)}. {ADVICE}")
        return cls.model_validate(found)

    @property
    def identity(self) -> tuple[str, ...]:
        return tuple(fingerprint(Path(path)) for _, path in self)

    @property
    def readable(self) -> list[Path]:
        prefixes = {Path(path).parent.parent for _, path in self}
        return [prefix / part for prefix in prefixes for part in _PREFIX_PARTS]

    def run(
        self, *commands: Sequence[str], files: Mapping[str, str] | None = None, outputs: Sequence[str] = ()
    ) -> CommandResult:
        """Runs the commands one after another, in a sandbox."""
        return run_commands(
            [[command] for command in commands],
            files={name: text.encode() for name, text in (files or {}).items()},
            outputs=outputs,
            readable=self.readable,
            timeout_s=LIMIT_S,
        )

    def version(self, program: str) -> str:
        text = self.run([program, "--version"]).log
        found = re.search(r"(?:version|\)) (\d+\.\d+[\w.]*)", text)
        if found is None:
            raise MachineError(f"{program} does not run: {text.strip()[:200]}")
        return found[1]


def _programs_on_path() -> set[str]:
    folders = (
        folder for folder in os.get_exec_path() if os.access(folder, os.R_OK) and Path(folder).is_dir()
    )
    return {name for folder in folders for name in os.listdir(folder)}  # noqa: PTH208 - ten times quicker


def _newest(name: str, programs: set[str]) -> str | None:
    """Prefers the highest version suffix, since the plain name is often an old version."""
    endings = (each.removeprefix(f"{name}-") for each in programs if each.startswith(f"{name}-"))
    numbers = sorted((int(ending) for ending in endings if ending.isdecimal()), reverse=True)
    paths = map(shutil.which, (*(f"{name}-{number}" for number in numbers), name, f"{name}-static"))
    return next((os.path.realpath(path) for path in paths if path), None)
