"""`assay.compare`: is one candidate faster than another?"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from assay.comparing import procedure
from assay.comparing.plan import plan
from assay.comparing.record import Comparison
from assay.context import Progress
from assay.formats import open_candidate, open_problem
from assay.judging.coordinator.local_scheduler import LocalScheduler
from assay.judging.job import FilePath
from assay.judging.options import Choices, Options
from assay.judging.protocol.seeds import new_seed_text
from assay.judging.scheduler import JobHandle


def compare(
    problem: FilePath,
    *candidates: FilePath | Sequence[FilePath],
    sweep: Mapping[str, Sequence[object]] | None = None,
    seed: str | None = None,
    progress: Progress | None = None,
    **choices: Unpack[Choices],
) -> Comparison:
    """Judge each candidate, and time it in alternation with the first. docs/compare.md describes it.

    Raises UsageError for a wrong option or an unreadable file.
    """
    listed: list[Any] = [
        one for each in candidates for one in (each if isinstance(each, list | tuple) else [each])
    ]
    given = [open_candidate(Path(each)) for each in listed]
    seed = new_seed_text() if seed is None else seed
    entrants = plan(open_problem(Path(problem)), given, sweep or {}, Options.of(**choices), seed)
    with closing(LocalScheduler(entrants[0].job.target)) as scheduler:
        return procedure.run(entrants, scheduler, JobHandle(progress=progress or (lambda _: None)))
