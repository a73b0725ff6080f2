"""Reads all of a comparison's jobs at once, so that a file that is saved meanwhile changes nothing."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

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
    outputs: Sequence[Path] = (),
) -> list[Entrant]:
    """`outputs` are the files that the command writes. Raises UsageError."""
    if options.rules != "strict":
        raise UsageError("A comparison needs the strict rules, whose clock times both sides in alternation.")
    if len(candidates) < (1 if sweep else 2):
        raise UsageError("A comparison needs two candidates, or one and --sweep NAME=V1,V2.")
    settings = sweeps.settings(sweep, len(candidates))
    hide = [*outputs]
    if sweep:
        jobs = [Job.from_inputs(problem, given, options, seed) for given in candidates]
        sweeps.check_names(list(sweep), [job.candidate for job in jobs], jobs[0].problem.source)
        # Code that reads a swept file by its full path must fail, and not pass with the old value.
        for given, job in zip(candidates, jobs, strict=True):
            if given.path:
                hide += (given.path.parent / name for name in sweeps.files_with(sweep, job.candidate))

    def read(candidate: InputFile, baseline: InputFile | None = None) -> Job:
        job = Job.from_inputs(problem, candidate, options, seed, baseline=baseline, hide=hide)
        return _for_timing(job) if baseline else job

    entrants, seen = [], Counter[str]()
    for given, own_name in zip(candidates, names or [""] * len(candidates), strict=True):
        job = read(given)
        pair = () if job.is_c_function else (read(given, candidates[0]), read(candidates[0], given))
        for setting in sweeps.known_to(job.candidate, settings):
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


def _for_timing(job: Job) -> Job:
    options = job.options.model_copy(update={"baseline": "rival", "sanitize": False})
    return job.model_copy(update={"options": options, "procedure": Procedure.TIMING})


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
