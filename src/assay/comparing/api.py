"""`assay.compare`: is one candidate faster than another?"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from assay.backports import Unpack
from assay.comparing import procedure
from assay.comparing.plan import plan
from assay.comparing.record import Comparison
from assay.context import Progress
from assay.formats.callables.files import Code, Inputs, input_files
from assay.judging.coordinator.local_scheduler import LocalScheduler
from assay.judging.options import Choices, Options
from assay.judging.protocol.seeds import new_seed_text
from assay.judging.scheduler import JobHandle


def compare(
    problem: Code,
    *candidates: Code | Sequence[Code],
    inputs: Inputs = None,
    sweep: Mapping[str, Sequence[object]] | None = None,
    seed: str | None = None,
    progress: Progress | None = None,
    **choices: Unpack[Choices],
) -> Comparison:
    """Judge each candidate, and time it in alternation with the first. docs/compare.md describes it.

    The problem, the candidates and `inputs` are as for `assay.judge`, and so are the errors.
    """
    listed: list[Any] = [
        one for each in candidates for one in (each if isinstance(each, list | tuple) else [each])
    ]
    stated, given = input_files(problem, listed, inputs)
    seed = new_seed_text() if seed is None else seed
    entrants = plan(stated, given, sweep or {}, Options.of(**choices), seed, list(map(_name, listed)))
    with closing(LocalScheduler(entrants[0].job.target)) as scheduler:
        return procedure.run(entrants, scheduler, JobHandle(progress=progress or (lambda _: None)))


def _name(candidate: Code) -> str:
    """Empty for a file, which has its path."""
    return str(getattr(candidate, "__name__", type(candidate).__name__)) if callable(candidate) else ""
