"""`assay.check`: the flaws of problems, with no candidate."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing
from pathlib import Path
from typing import Literal

from assay.batch.machines import check_machines, open_scheduler
from assay.errors import UsageError
from assay.health.finding import Found, find_problems, name_of
from assay.health.jobs import JobReader
from assay.health.report import CheckedProblem, CheckReport, Health, PassedOver
from assay.judging.coordinator.verdicts import is_machine_failure, machine_failure_verdict
from assay.judging.job import FilePath, Job
from assay.judging.options import Options
from assay.judging.referee.errors import CONSTANT_OUTPUT
from assay.judging.scheduler import Scheduler
from assay.problem import Precision
from assay.text import encodable
from assay.verdict import MACHINE_FAILURE, Verdict

_FIXED_ANSWER = ("constant-workload", "constant-on-stock", "under-source-tolerance", "fixed-inputs")
_NOT_OF_THE_PROBLEM = ("gpu-shared", "weak-isolation", "cache-unwritable", "slow-builds", MACHINE_FAILURE.id)
_PROGRESS_EVERY_S = 1.0


def check(
    *paths: FilePath,
    target: Literal["auto", "cpu", "cuda"] = "auto",
    precision: Precision | None = None,
    constants: Mapping[str, object] | None = None,
    workloads: Sequence[str] = (),
    include: Sequence[FilePath] = (),
    env: Sequence[str] | Mapping[str, str] = (),
    workers: int | None = None,
    seed: str = "check",
    progress: Callable[[CheckReport], None] | None = None,
) -> CheckReport:
    """Validate each problem in these files and folders. docs/check.md describes each option.

    `progress` is given the report so far. Raises UsageError for a wrong option or a path with no problem,
    and another AssayError if the machine lacks the target. A problem's own faults are in the report.
    """
    start, seed = time.monotonic(), encodable(str(seed))
    options = Options.of(
        target=target, precision=precision, constants=constants, workloads=workloads, include=include, env=env
    )
    check_machines(workers, None)
    found = find_problems(_paths(paths))
    jobs, done = _read(found, JobReader(options, seed))
    order, passed_over = [*found.problems, *found.unreadable], _passed_over(found, jobs)

    def report(chosen_target: str) -> CheckReport:
        return CheckReport(
            target=chosen_target,
            seed=seed,
            total=len(order),
            problems=tuple(done[path] for path in order if path in done),
            passed_over=passed_over,
            seconds=round(time.monotonic() - start, 3),
        )

    with closing(open_scheduler(target, workers)) as scheduler:
        for finished in _validate(jobs, scheduler):
            done |= finished
            if progress:
                progress(report(scheduler.target))
    return report(scheduler.target)


def _paths(given: Sequence[FilePath]) -> list[Path]:
    try:
        paths = list(map(Path, given))
    except TypeError:
        raise UsageError("Give each file or folder as an argument of its own.") from None
    if not paths:
        raise UsageError("Give at least one file or folder of problems.")
    return paths


def _read(found: Found, reader: JobReader) -> tuple[dict[Path, Job], dict[Path, CheckedProblem]]:
    """The jobs, and the results for what cannot be read."""
    jobs, unreadable = {}, dict(found.unreadable)
    for path in found.problems:
        try:
            jobs[path] = reader.read(path)
        except UsageError as error:
            unreadable[path] = str(error)
    reader.constants.check_each_is_used()
    return jobs, {path: _unreadable(path, reason) for path, reason in unreadable.items()}


def _passed_over(found: Found, jobs: Mapping[Path, Job]) -> tuple[PassedOver, ...]:
    """A file that a problem imports is a helper beyond doubt."""
    helpers = {path.parent / name for path, job in jobs.items() for name in job.problem.source.companions}
    return tuple(
        PassedOver(path=encodable(str(path)), reason=encodable(reason))
        for path, reason in found.doubtful.items()
        if path not in helpers
    )


def _validate(jobs: Mapping[Path, Job], scheduler: Scheduler) -> Iterator[dict[Path, CheckedProblem]]:
    """Gives those that have finished, and none now and then while it waits."""
    unfinished = {scheduler.submit(job): path for path, job in jobs.items()}
    while unfinished:
        finished = wait(unfinished, _PROGRESS_EVERY_S, FIRST_COMPLETED).done
        verdicts = {unfinished.pop(future): future for future in finished}
        yield {path: _result(path, jobs[path], future) for path, future in verdicts.items()}


def _result(path: Path, job: Job, finished: Future[Verdict]) -> CheckedProblem:
    error = finished.exception()  # one problem must not cost the results of the others
    verdict = machine_failure_verdict(job, f"Assay failed: {error!r}") if error else finished.result()
    status, reason = health_of(verdict)
    return CheckedProblem(
        name=name_of(path, job.problem),
        problem=encodable(str(path)),
        status=status,
        reason=reason,
        detail=verdict.detail,
        warnings=tuple(each for each in verdict.warnings if each.id not in _NOT_OF_THE_PROBLEM),
        format=job.problem.format,
        constants=job.options.constants,
        workload_count=verdict.workload_count,
    )


def health_of(verdict: Verdict) -> tuple[Health, str]:
    """What the verdict of a validation says about the problem, with the reason."""
    if verdict.accepted:
        fixed = " ".join(each.message for each in verdict.warnings if each.id in _FIXED_ANSWER)
        return "fixed_answer" if fixed else "sound", fixed
    if verdict.reason.endswith(CONSTANT_OUTPUT):
        return "constant", CONSTANT_OUTPUT
    return "not_checked" if is_machine_failure(verdict) else "broken", verdict.reason


def _unreadable(path: Path, reason: str) -> CheckedProblem:
    return CheckedProblem(
        name=name_of(path, None), problem=encodable(str(path)), status="broken", reason=encodable(reason)
    )
