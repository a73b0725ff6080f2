"""The warm judge behind the tools. It knows nothing of the protocol."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

from assay.batch.job_options import merged
from assay.batch.machines import check_machines, open_scheduler
from assay.comparing.plan import Entrant, plan
from assay.errors import UsageError
from assay.formats import open_candidate, open_problem
from assay.formats.reading import InputFile
from assay.formats.sources import STDIN, source_from_text
from assay.judging.job import Job
from assay.judging.options import Choices, Options
from assay.judging.protocol.seeds import new_seed_text
from assay.judging.scheduler import Scheduler

_SUFFIXES = (".py", ".cu", ".cpp", ".c", ".s", ".json")


class Session:
    """Thread-safe. Its methods block, so the event loop must not call them."""

    def __init__(self, workers: int | None, defaults: Mapping[str, Any]) -> None:
        """`defaults` are the options of whoever started the server. Raises UsageError for a wrong one."""
        check_machines(workers, None)
        self._workers, self._defaults = workers, cast(Choices, dict(defaults))
        self._target = Options.of(**defaults).target
        self._lock = threading.Lock()
        self._scheduler: Scheduler | None = None
        self._closed = False

    def scheduler(self) -> Scheduler:
        """Raises MachineError if the target cannot be used, and tries again at the next call."""
        with self._lock:
            if self._closed:
                raise UsageError("The server is closing.")
            if self._scheduler is None:
                self._scheduler = open_scheduler(self._target, self._workers)
            return self._scheduler

    def options(self, **choices: Any) -> Options:
        """The defaults, with the choices that are not None in their place. Constants are merged."""
        given = {name: value for name, value in choices.items() if value is not None}
        return merged(self._defaults, given)

    def close(self) -> None:
        """Cancels what is unfinished, and ends the processes."""
        with self._lock:
            self._closed = True
            if self._scheduler:
                self._scheduler.close()


def read_job(problem: str, candidate: str, source: str, options: Options, seed: str = "") -> Job:
    """The candidate is a path, or else `source` is its text."""
    if bool(candidate) == bool(source.strip()):
        raise UsageError("Give the kernel either as `candidate`, a path, or as `source`, its text.")
    if len(source.split()) == 1 and source.strip().endswith(_SUFFIXES):
        raise UsageError("`source` takes the kernel's text. Give a file's name as `candidate`.")
    problem_path = _path(problem, "problem", "Save the problem in a file.")
    if candidate:
        path = _path(candidate, "candidate", "Give the kernel's text as `source`.")
        given = open_candidate(path)
    else:  # the command that replays its verdict takes it from stdin
        path, given = STDIN, InputFile(source_from_text(source, "candidate.py", "candidate"))
    job = Job.from_inputs(open_problem(problem_path), given, options, seed or None)
    return job.model_copy(update={"paths": (str(problem_path), str(path))})


def read_entrants(
    problem: str, candidates: Sequence[str], sweep: Mapping[str, Sequence[object]], options: Options
) -> list[Entrant]:
    stated = open_problem(_path(problem, "problem", "Save the problem in a file."))
    given = [open_candidate(_path(each, "candidates", "Save each kernel in a file.")) for each in candidates]
    return plan(stated, given, sweep, options, new_seed_text())


def _path(text: str, argument: str, remedy: str) -> Path:
    """It is made absolute, since the agent may not know the server's folder."""
    if not text or "\n" in text or "\0" in text:
        raise UsageError(f"`{argument}` takes a path. {remedy}")
    return (Path.home() / text[2:] if text.startswith("~/") else Path(text)).absolute()
