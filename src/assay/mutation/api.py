"""`assay.audit`: how many planted faults each of a problem's test suites notices."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Literal

from assay.batch.plan import BadJob
from assay.building.builder import Builder
from assay.building.toolchain import Toolchain
from assay.errors import MachineError, UsageError
from assay.judging.coordinator import capacity
from assay.judging.coordinator.devices import Devices
from assay.judging.coordinator.evaluate import case_of, obstacle_to, start_servers
from assay.judging.coordinator.executor import Executor
from assay.judging.job import FilePath
from assay.judging.options import Options, Procedure
from assay.mutation import folder
from assay.mutation.benches import Benches
from assay.mutation.findings import Findings
from assay.mutation.inquiry import Inquiry, Means
from assay.mutation.results import Results
from assay.mutation.scoring import sum_up
from assay.mutation.subjects import Files, Subject, Terms, read_subject, read_subjects
from assay.mutation.summary import Audit
from assay.problem import Precision
from assay.targets.lease import SLOTS
from assay.text import encodable

Progress = Callable[[int, int], None]

MAX_LIMIT = 10_000
_PROGRESS_EVERY_S = 0.5
_INQUIRIES_A_SEAT = 2  # the second builds meanwhile


def audit(
    problem: FilePath,
    candidate: FilePath | None = None,
    *,
    out: FilePath,
    mutants: FilePath | None = None,
    suites: Sequence[FilePath] = (),
    right: Sequence[FilePath] = (),
    limit: int = 200,
    keep_sizes: bool = False,
    target: Literal["auto", "cpu", "cuda"] = "auto",
    precision: Precision = "fp32",
    constants: Mapping[str, object] | None = None,
    workloads: Sequence[str] = (),
    allow: Sequence[Literal["tf32"]] = (),
    workers: int | None = None,
    seed: str = "audit",
    progress: Progress | None = None,
) -> Audit:
    """Try every mutant that has no result in `out` yet. docs/audit.md describes each option.

    `progress` is given the number of mutants that are done, and of all. Raises UsageError for a wrong option
    or an unreadable file, and another AssayError if the machine cannot go on.
    """
    start = time.monotonic()
    options = Options.of(
        target=target, precision=precision, constants=constants, workloads=workloads, allow=allow
    )
    _check_count("limit", limit, 0, MAX_LIMIT)
    _check_count("workers", 1 if workers is None else workers, 1, SLOTS)
    cache_dir = start_servers()
    devices = Devices.choose(target, Toolchain.discover())
    terms = Terms(
        options.model_copy(update={"target": devices.target}), encodable(str(seed)), limit, bool(keep_sizes)
    )
    files = Files(Path(problem), _path(candidate), _path(mutants), _paths(suites), _paths(right))
    subjects, bad_jobs = _read(files, terms)
    if devices.obstacle:
        raise MachineError(devices.obstacle)
    folder.prepare(Path(out))
    with closing(Findings(Path(out))) as findings:
        results = _inquire(subjects, findings, devices, workers, cache_dir, progress or (lambda *_: None))
        seconds = time.monotonic() - start
        summary = sum_up(
            results, bad_jobs, out=str(out), target=devices.target, seed=terms.seed, seconds=seconds
        )
        folder.write(Path(out), summary)
    return summary


def _check_count(name: str, value: object, least: int, most: int) -> None:
    if not (type(value) is int and least <= value <= most):
        raise UsageError(f"{name} must be a whole number from {least} to {most}, not {value!r}.")


def _path(path: FilePath | None) -> Path | None:
    return None if path is None else Path(path)


def _paths(given: FilePath | Sequence[FilePath]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def _read(files: Files, terms: Terms) -> tuple[list[Subject], list[BadJob]]:
    if files.problem.suffix.lower() != ".jsonl":
        return [read_subject(files, terms)], []
    if files.candidate or files.mutants or files.right:
        raise UsageError("With a list of problems, candidate, mutants and right belong on its lines.")
    return read_subjects(files.problem, files.suites, terms)


def _inquire(
    subjects: Sequence[Subject],
    findings: Findings,
    devices: Devices,
    workers: int | None,
    cache_dir: Path,
    progress: Progress,
) -> list[Results]:
    first = devices.first_gpu
    architecture = first.architecture if first else None
    devices = replace(devices, gpus=tuple(gpu for gpu in devices.gpus if gpu.architecture == architecture))
    seats, builder_count = capacity.seats(devices, workers, 1), capacity.builders(devices)
    with (
        ThreadPoolExecutor(builder_count) as builders,
        ThreadPoolExecutor(_INQUIRIES_A_SEAT * len(seats)) as threads,
        closing(Benches(seats, cache_dir)) as benches,  # first to close, which calls the others' work off
    ):
        light = Builder(cache_dir, cuda_arch=architecture, only="light")
        means = Means(findings, benches, builders, max(1, builder_count // max(len(subjects), 1)), light)
        results, inquiries = [], []
        for subject in subjects:
            if obstacle := obstacle_to(subject.job, devices, first):
                results.append(Results(subject, "unjudgeable", obstacle.reason))
                continue
            case = case_of(
                subject.job.model_copy(update={"procedure": Procedure.MUTANTS}),
                devices,
                Executor(first, cache_dir),
            )
            inquiries.append(Inquiry(subject, case, means))
            results.append(inquiries[-1].results)
        running = [threads.submit(inquiry.run) for inquiry in inquiries]
        while True:
            done, unfinished = wait(running, _PROGRESS_EVERY_S, FIRST_EXCEPTION)
            for future in done:
                future.result()
            audited = [each for each in results if each.standing == "audited"]
            progress(
                sum(len(each.trials) for each in audited), sum(len(each.subject.mutants) for each in audited)
            )
            if not unfinished:
                return results
