"""Reads all of a comparison's jobs at once, so that a file that is saved meanwhile changes nothing."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from assay.comparing import sweeps
from assay.errors import UsageError
from assay.formats.reading import InputFile
from assay.judging.job import Job
from assay.judging.options import Options, Procedure


@dataclass(frozen=True)
class Entrant:
    name: str
    setting: dict[str, str]
    job: Job
    replay: str
    against_first: tuple[Job, ...]
    """One that times it with the first as its baseline, and one the other way round."""


def plan(
    problem: InputFile,
    candidates: Sequence[InputFile],
    sweep: Mapping[str, Sequence[object]],
    options: Options,
    seed: str,
    names: Sequence[str] = (),
) -> list[Entrant]:
    """Raises UsageError."""
    if options.rules != "strict":
        raise UsageError("A comparison needs the strict rules, whose clock times both sides in alternation.")
    if len(candidates) < (1 if sweep else 2):
        raise UsageError("A comparison needs two candidates, or one and --sweep NAME=V1,V2.")
    settings = sweeps.settings(sweep, len(candidates))
    entrants, seen = [], Counter[str]()
    for given, own_name in zip(candidates, names or [""] * len(candidates), strict=True):
        job = Job.from_inputs(problem, given, options, seed)
        sweeps.check_names(list(sweep), job.candidate, job.problem.source)
        pair = () if job.is_c_function else _pair(problem, given, candidates[0], options, seed)
        for setting in settings:
            name = " ".join([own_name or job.paths[1], *(f"{key}={value}" for key, value in setting.items())])
            seen[name] += 1
            orders = (setting, settings[0]), (settings[0], setting)
            entrants.append(
                Entrant(
                    name if seen[name] == 1 else f"{name} ({seen[name]})",
                    setting,
                    job.model_copy(update={"candidate": sweeps.applied(job.candidate, setting)}),
                    _replay(job, setting),
                    tuple(_swept(each, *order) for each, order in zip(pair, orders, strict=False)),
                )
            )
    return entrants


def _pair(problem: InputFile, own: InputFile, first: InputFile, options: Options, seed: str) -> list[Job]:
    timing = options.model_copy(update={"baseline": "rival", "sanitize": False, "suite": None})
    jobs = (Job.from_inputs(problem, a, timing, seed, baseline=b) for a, b in ((own, first), (first, own)))
    return [job.model_copy(update={"procedure": Procedure.TIMING}) for job in jobs]


def _swept(job: Job, own: Mapping[str, str], theirs: Mapping[str, str]) -> Job:
    assert job.baseline
    sides = {
        "candidate": sweeps.applied(job.candidate, own),
        "baseline": sweeps.applied(job.baseline, theirs),
    }
    return job.model_copy(update=sides)


def _replay(job: Job, setting: Mapping[str, str]) -> str:
    """Empty where the verdict's own command will do."""
    flags = shlex.join(word for name, value in setting.items() for word in ("--sweep", f"{name}={value}"))
    command = job.options.command(*job.paths, job.seed).replace("assay judge", "assay compare", 1)
    return f"{command} {flags}" if setting else ""
