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
from assay.context import RunContext
from assay.errors import MachineError, UsageError
from assay.judging.coordinator.devices import Devices, count_builders, plan_executors
from assay.judging.coordinator.evaluate import start_servers, why_unjudgeable
from assay.judging.coordinator.pool import Pool
from assay.judging.job import FilePath
from assay.judging.options import Options
from assay.mutation import folder
from assay.mutation.audit_run import AuditResources, AuditRun
from assay.mutation.journal import AuditJournal
from assay.mutation.results import AuditResults
from assay.mutation.scoring import summarise
from assay.mutation.summary import Audit
from assay.mutation.targets import AuditFiles, AuditOptions, AuditTarget, read_target, read_targets
from assay.problem import Allowed, Precision
from assay.targets.lease import SLOTS
from assay.text import encodable

AuditProgress = Callable[[int, int], None]

MAX_LIMIT = 10_000
_PROGRESS_EVERY_S = 0.5
_TARGETS_PER_EXECUTOR = 2  # the second builds meanwhile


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
    precision: Precision | None = None,
    constants: Mapping[str, object] | None = None,
    workloads: Sequence[str] = (),
    allow: Sequence[Allowed] = (),
    include: Sequence[FilePath] = (),
    env: Sequence[str] | Mapping[str, str] = (),
    workers: int | None = None,
    seed: str = "audit",
    progress: AuditProgress | None = None,
) -> Audit:
    """Try every mutant that has no result in `out` yet. docs/audit.md describes each option.

    `progress` is given the number of mutants that are done, and of all. Raises UsageError for a wrong option
    or an unreadable file, and another AssayError if the machine cannot go on.
    """
    start = time.monotonic()
    options = Options.of(
        target=target,
        precision=precision,
        constants=constants,
        workloads=workloads,
        allow=allow,
        include=include,
        env=env,
    )
    _check_count("limit", limit, 0, MAX_LIMIT)
    _check_count("workers", 1 if workers is None else workers, 1, SLOTS)
    start_servers(RunContext())
    devices = Devices.choose(target)
    audit_options = AuditOptions(
        options.with_target(devices.target), encodable(str(seed)), limit, bool(keep_sizes)
    )
    files = AuditFiles(Path(problem), _path(candidate), _path(mutants), _paths(suites), _paths(right))
    targets, bad_jobs = _read(files, audit_options)
    if devices.unsupported_reason:
        raise MachineError(devices.unsupported_reason)
    folder.prepare(Path(out))
    with closing(AuditJournal(Path(out))) as journal:
        results = _audit_all(targets, journal, devices, workers, progress or (lambda *_: None))
        seconds = time.monotonic() - start
        summary = summarise(
            results, bad_jobs, out=str(out), target=devices.target, seed=audit_options.seed, seconds=seconds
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


def _read(files: AuditFiles, audit_options: AuditOptions) -> tuple[list[AuditTarget], list[BadJob]]:
    if files.problem.suffix.lower() != ".jsonl":
        return [read_target(files, audit_options)], []
    if files.candidate or files.mutants or files.right:
        raise UsageError("With a list of problems, candidate, mutants and right belong on its lines.")
    return read_targets(files.problem, files.suites, audit_options)


def _audit_all(
    targets: Sequence[AuditTarget],
    journal: AuditJournal,
    devices: Devices,
    workers: int | None,
    progress: AuditProgress,
) -> list[AuditResults]:
    context, architecture = RunContext(), devices.architecture
    devices = replace(devices, gpus=tuple(gpu for gpu in devices.gpus if gpu.architecture == architecture))
    executors, builder_count = plan_executors(devices, workers), count_builders(devices)
    with (
        ThreadPoolExecutor(builder_count) as builders,
        ThreadPoolExecutor(_TARGETS_PER_EXECUTOR * len(executors)) as threads,
        closing(Pool(executors, context)) as pool,  # first to close, which cancels the others' work
    ):
        shim_only = Builder(context.cache_dir, cuda_arch=architecture, only="light")
        builders_each = max(1, builder_count // max(len(targets), 1))
        resources = AuditResources(journal, devices, pool, builders, builders_each, shim_only)
        results, runs = [], []
        for target in targets:
            if unjudgeable := why_unjudgeable(target.job, devices, architecture):
                results.append(AuditResults(target, "unjudgeable", unjudgeable.reason))
            else:
                runs.append(AuditRun(target, resources))
                results.append(runs[-1].results)
        running = [threads.submit(each.run) for each in runs]
        while True:
            done, unfinished = wait(running, _PROGRESS_EVERY_S, FIRST_EXCEPTION)
            for future in done:
                future.result()
            audited = [each for each in results if each.standing == "audited"]
            progress(
                sum(len(each.trials) for each in audited), sum(len(each.target.mutants) for each in audited)
            )
            if not unfinished:
                return results
