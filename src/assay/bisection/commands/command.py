"""A build command, with its compiler's family and the programs that it runs."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from assay.backports import stream_sha256
from assay.bisection.runner import CommandRunner
from assay.errors import MachineError, UsageError

Side = Literal["accepted", "candidate"]
Family = Literal["gcc", "clang", "nvcc"]

_QUERY_TIMEOUT_S = 60.0
_DRIVER = re.compile(r"(?:[\w.]+-)*(?:clang(?:\+\+)?|nvcc|g?cc|[gc]\+\+)(?:-[\d.]+)?")
_FAMILIES: dict[str, Family] = {"clang version": "clang", "Cuda compilation": "nvcc", "Free Software": "gcc"}
_FIRST_PROGRAM = re.compile(r"\s*(?:(?!PATH=)\w+=[\w./:,+-]*\s+)*([\w./][\w./+-]*)\s")
_OUTPUT_FLAGS = re.compile(
    r"\s(?:-[cS]|--?(?:ptx|cubin|fatbin|compile|dc)|-fsyntax-only|-MM?D|-(?:o|MF)\s+\S+)(?=\s|$)"
)


@dataclass(frozen=True)
class BuildCommand:
    line: str
    driver: str = ""
    """The compiler as the command spells it, if it is of a known family."""
    family: Family | None = None
    version: str = ""
    programs: tuple[Path, ...] = ()

    @classmethod
    def of(cls, side: Side, command: str, runner: CommandRunner) -> "BuildCommand":
        """Raises UsageError for a malformed command, and MachineError if its program is missing."""
        words = words_of(side, command)
        first = _FIRST_PROGRAM.match(command)
        if first and runner.run(f"command -v {first[1]}", "", _QUERY_TIMEOUT_S).status:
            raise MachineError(f"The {side} command needs {first[1]}, which was not found.")
        found = cls(command, programs=tuple(dict.fromkeys(_programs(words))))
        for word in (word for word in words if _DRIVER.fullmatch(Path(word).name) and shutil.which(word)):
            version = runner.run(f"{shlex.quote(word)} --version", "", _QUERY_TIMEOUT_S).log
            if family := next((family for sign, family in _FAMILIES.items() if sign in version), None):
                first_line = next((each for each in version.splitlines() if re.search(r"\d+\.\d+", each)), "")
                found = replace(found, driver=word, family=family, version=first_line.strip()[:200])
                return replace(found, programs=(*found.programs, *found._subprograms(runner)))
        return found

    def with_flags(self, flags: str) -> str:
        return self.line.replace("{}", f"{flags} {{}}".lstrip(), 1)

    def after_driver(self, flags: str) -> "BuildCommand":
        """Inserts flags right after the compiler's name, so that they precede the command's own."""
        start, rest = self._around_driver()
        return replace(self, line=f"{start} {flags}{rest}")

    def listing_includes(self, into: Path) -> str:
        start, rest = self._around_driver()
        return f"{start} -M -MF {shlex.quote(str(into))}{_OUTPUT_FLAGS.sub('', rest)}"

    def hashes(self) -> dict[str, str]:
        return {str(path): sha256_of(path) for path in self.programs}

    def _around_driver(self) -> tuple[str, str]:
        found = re.search(rf"""(?<![\w./+-]){re.escape(self.driver)}['"]?(?=\s)""", self.line)
        end = found.end() if found else len(self.line)
        return self.line[:end], self.line[end:]

    def _subprograms(self, runner: CommandRunner) -> Iterator[Path]:
        """The drivers of gcc and nvcc leave the work to other programs."""
        driver, names = shlex.quote(self.driver), list[str]()
        if self.family == "gcc":
            asked = (f"{driver} -print-prog-name={name}" for name in ("cc1", "cc1plus"))
            names = runner.run("; ".join(asked), "", _QUERY_TIMEOUT_S).log.splitlines()
        elif self.family == "nvcc":
            log = runner.run(f"{driver} --dryrun -x cu -c {{}}", "", _QUERY_TIMEOUT_S).log
            folders = re.findall(r"^#\$ (?:_HERE_|CICC_PATH)=(.+)", log, re.MULTILINE)
            names = [
                f"{folder}/{name}" for folder in folders for name in ("nvcc", "cudafe++", "cicc", "ptxas")
            ]
        return (Path(name).resolve() for name in names if name.startswith("/") and os.access(name, os.X_OK))


def checked(side: Side, command: str) -> str:
    """Validates a command, and unquotes its `{}`, so that flags can be inserted before the file."""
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
            return stream_sha256(file)
    except OSError:
        return ""


def _programs(words: list[str]) -> Iterator[Path]:
    for before, word in zip(["", *words], words, strict=False):
        is_script = word.endswith((".py", ".sh")) and os.path.isfile(word)  # noqa: PTH113 - Path raises on long names
        if before not in ("-o", ">", "-x") and (path := word if is_script else shutil.which(word)):
            yield Path(path).resolve()
