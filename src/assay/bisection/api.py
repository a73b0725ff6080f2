"""`assay.bisect`: which definition stalls or breaks a compiler?"""

import math
import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from assay.bisection.attempts import AttemptRunner, OutOfBudget
from assay.bisection.commands.command import Side, checked
from assay.bisection.commands.setup import set_up
from assay.bisection.folder import SearchFolder
from assay.bisection.procedure import Search, SearchEnded
from assay.bisection.report import Attempt, Bisection, SourceDefinition
from assay.bisection.runner import CommandRunner
from assay.bisection.source.reading import read_and_split
from assay.errors import UsageError
from assay.sandbox.policy import host_memory_bytes
from assay.storage.files import claimed
from assay.text import encodable

FilePath = str | os.PathLike[str]
_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([KMGT])I?)?B?")
_LEAST_MEMORY = 1 << 20
_RESUME = "Run the same command to resume."


def bisect(
    source: FilePath,
    *,
    candidate: str,
    out: FilePath,
    accepted: str | None = None,
    split: str | None = None,
    timeout: float = 60.0,
    memory: int | str | None = None,
    budget: float = 3600.0,
    repeats: int = 1,
    reduce: bool = True,
    dependencies: Sequence[tuple[FilePath, FilePath]] = (),
    pin: Sequence[str] = (),
    progress: Callable[[Attempt], None] | None = None,
) -> Bisection:
    """Search the source for the first definition on which `candidate` fails. docs/bisect.md has the options.

    Raises UsageError for a wrong option, source or folder, and another AssayError for a missing compiler.
    """
    _check_limits(timeout, budget, repeats)
    deadline = time.monotonic() + budget
    texts: dict[Side, str] = {} if accepted is None else {"accepted": checked("accepted", accepted)}
    texts["candidate"] = checked("candidate", candidate)
    blank = Bisection(
        source=encodable(os.fspath(source)), timeout_seconds=timeout, memory_bytes=_bytes(memory)
    )
    with claimed(Path(out)):
        folder = SearchFolder(Path(out), blank)
        try:
            split_source = read_and_split(Path(source), split)
            numbered = enumerate(split_source.outline.definitions, 1)
            listed = tuple(SourceDefinition(id=n, name=each.name, line=each.line) for n, each in numbered)
            folder.update(definitions=listed)
            runner = CommandRunner(split_source, blank.memory_bytes)
            named = [(Path(old), Path(new)) for old, new in dependencies]
            pins = [pin] if isinstance(pin, str) else list(pin)
            commands = set_up(texts, split_source, runner, folder, named=named, pin=pins, split=split)
            attempts = AttemptRunner(split_source.outline, commands, runner, folder, deadline, progress)
            reason = Search(split_source, attempts, folder).run(repeats, reduce)
            folder.update(status="found", reason=reason, complete=True)
        except SearchEnded as end:
            folder.update(status=end.status, reason=str(end), complete=end.status == "not_reproduced")
        except OutOfBudget:
            folder.update(status="out_of_budget", reason=f"The budget of {budget:g} s is spent. {_RESUME}")
        except KeyboardInterrupt:
            folder.update(status="interrupted", reason=f"It was interrupted. {_RESUME}")
            raise
        except Exception as error:
            folder.update(status="error", reason=encodable(str(error)))
            raise
        return folder.report


def _check_limits(timeout: float, budget: float, repeats: int) -> None:
    for name, value in (("timeout", timeout), ("budget", budget)):
        if not (isinstance(value, int | float) and 0 < value < math.inf):
            raise UsageError(f"{name} must be a number of seconds above 0, not {value!r}.")
    if type(repeats) is not int or not 1 <= repeats <= 1000:
        raise UsageError(f"repeats must be a whole number from 1 to 1000, not {repeats!r}.")


def _bytes(memory: int | str | None) -> int:
    if memory is None:
        return host_memory_bytes() // 2
    found = _SIZE.fullmatch(str(memory).strip().upper())
    size = int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0
    if size < _LEAST_MEMORY:
        raise UsageError(f"memory must be a size from 1M up, such as 512M or 4G, not {memory!r}.")
    return size
