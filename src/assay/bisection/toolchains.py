"""What can be learnt about a command: its compiler's family, and the programs that it runs."""

import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from assay.bisection.running import Runner
from assay.errors import MachineError, UsageError

Side = Literal["accepted", "candidate"]
Family = Literal["gcc", "clang", "nvcc"]

_ASKING_S = 60.0
_DRIVER = re.compile(r"(?:[\w.]+-)*(?:clang(?:\+\+)?|nvcc|g?cc|[gc]\+\+)(?:-[\d.]+)?")
_FAMILIES: dict[str, Family] = {"clang version": "clang", "Cuda compilation": "nvcc", "Free Software": "gcc"}
_FIRST_PROGRAM = re.compile(r"\s*(?:(?!PATH=)\w+=[\w./:,+-]*\s+)*([\w./][\w./+-]*)\s")
_WHAT_IT_MAKES = re.compile(
    r"\s(?:-[cS]|--?(?:ptx|cubin|fatbin|compile|dc)|-fsyntax-only|-MM?D|-(?:o|MF)\s+\S+)(?=\s|$)"
)


@dataclass(frozen=True)
class Toolchain:
    command: str
    driver: str = ""
    """The compiler as the command spells it, if it is of a known family."""
    family: Family | None = None
    version: str = ""
    programs: tuple[Path, ...] = ()

    @classmethod
    def of(cls, side: Side, command: str, runner: Runner) -> "Toolchain":
        """Raises UsageError for a malformed command, and MachineError if its program is missing."""
        words = words_of(side, command)
        first = _FIRST_PROGRAM.match(command)
        if first and runner.run(f"command -v {first[1]}", "", _ASKING_S).status:
            raise MachineError(f"The {side} command needs {first[1]}, which was not found.")
        found = cls(command, programs=tuple(dict.fromkeys(_programs(words))))
        for word in (word for word in words if _DRIVER.fullmatch(Path(word).name) and shutil.which(word)):
            version = runner.run(f"{shlex.quote(word)} --version", "", _ASKING_S).log
            if family := next((family for sign, family in _FAMILIES.items() if sign in version), None):
                line = next((line for line in version.splitlines() if re.search(r"\d+\.\d+", line)), "")
                found = replace(found, driver=word, family=family, version=line.strip()[:200])
                return replace(found, programs=(*found.programs, *found._helpers(runner)))
        return found

    def with_flags(self, flags: str) -> str:
        return self.command.replace("{}", f"{flags} {{}}", 1)

    def after_driver(self, flags: str) -> "Toolchain":
        """Where they come before the command's own."""
        start, rest = self._around_driver()
        return replace(self, command=f"{start} {flags}{rest}")

    def listing_includes(self, into: Path) -> str:
        start, rest = self._around_driver()
        return f"{start} -M -MF {shlex.quote(str(into))}{_WHAT_IT_MAKES.sub('', rest)}"

    def hashes(self) -> dict[str, str]:
        return {str(path): sha256_of(path) for path in self.programs}

    def _around_driver(self) -> tuple[str, str]:
        found = re.search(rf"""(?<![\w./+-]){re.escape(self.driver)}['"]?(?=\s)""", self.command)
        end = found.end() if found else len(self.command)
        return self.command[:end], self.command[end:]

    def _helpers(self, runner: Runner) -> Iterator[Path]:
        """The drivers of gcc and nvcc leave the work to other programs."""
        driver, names = shlex.quote(self.driver), list[str]()
        if self.family == "gcc":
            asked = (f"{driver} -print-prog-name={name}" for name in ("cc1", "cc1plus"))
            names = runner.run("; ".join(asked), "", _ASKING_S).log.splitlines()
        elif self.family == "nvcc":
            log = runner.run(f"{driver} --dryrun -x cu -c {{}}", "", _ASKING_S).log
            folders = re.findall(r"^#\$ (?:_HERE_|CICC_PATH)=(.+)", log, re.MULTILINE)
            names = [
                f"{folder}/{name}" for folder in folders for name in ("nvcc", "cudafe++", "cicc", "ptxas")
            ]
        return (Path(name).resolve() for name in names if name.startswith("/") and os.access(name, os.X_OK))


def checked(side: Side, command: str) -> str:
    """The file's path needs no quotes, and flags may have to go before it."""
    words_of(side, command)
    return command.replace(" '{}'", " {}").replace(' "{}"', " {}")


def words_of(side: Side, command: str) -> list[str]:
    if not isinstance(command, str) or "{}" not in command or "\0" in command:
        raise UsageError(f"The {side} command needs {{}} where the file goes, as in 'g++ -O2 -c {{}}'.")
    try:
        return shlex.split(command)
    except ValueError as error:
        raise UsageError(f"The {side} command cannot be read: {error}.") from None


def sha256_of(path: Path) -> str:
    """Empty if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def _programs(words: list[str]) -> Iterator[Path]:
    for before, word in zip(["", *words], words, strict=False):
        is_script = word.endswith((".py", ".sh")) and os.path.isfile(word)  # noqa: PTH113 - it takes any length
        if before not in ("-o", ">", "-x") and (path := word if is_script else shutil.which(word)):
            yield Path(path).resolve()
