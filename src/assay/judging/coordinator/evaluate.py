"""From a job to its verdict, in a given seat."""

import platform
import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from assay.building.cache import default_cache_dir
from assay.building.toolchain import Toolchain
from assay.formats import FORMATS
from assay.formats.flashinfer_trace import sealed
from assay.formats.reading import Unjudgeable
from assay.judging.coordinator import aarch64
from assay.judging.coordinator.bisect_hint import offer
from assay.judging.coordinator.build_service import Prebuilt
from assay.judging.coordinator.case import Case, Result
from assay.judging.coordinator.devices import Devices
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.retry import Ruling, rule_on
from assay.judging.fork_server import fork_server
from assay.judging.job import Job
from assay.judging.protocol.orders import Outcome, referee_options
from assay.judging.protocol.seeds import secret_from
from assay.sandbox import commands
from assay.sandbox.policy import EXPECTED_LAYERS, LAYERS
from assay.targets import EMULATED
from assay.targets.gpus import Gpu
from assay.timing.scoring import geometric_mean
from assay.verdict import Build, Note, Status, Verdict


def start_servers() -> Path:
    """They import in the background. Returns the cache's folder."""
    cache_dir = default_cache_dir()
    fork_server(cache_dir).start()
    commands.warm_up()
    return cache_dir


def judge_in(
    seat: Executor,
    job: Job,
    devices: Devices,
    progress: Callable[[str], None] = lambda _: None,
    *,
    start: float,
    prebuilt: Prebuilt | None = None,
) -> Verdict:
    if job.is_c_function:
        ruling, target = aarch64.rule_on(job, seat.cache_dir, progress, seat.tick), EMULATED
    else:
        ruling, target = rule_in(seat, job, devices, progress, prebuilt=prebuilt), devices.target
    verdict = sum_up(job, ruling, target=target, seconds=time.monotonic() - start)
    command = offer(job, verdict, ruling.made, seat.cache_dir, seat.gpu.architecture if seat.gpu else None)
    return verdict.model_copy(update={"bisect": command})


def rule_in(
    seat: Executor,
    job: Job,
    devices: Devices,
    progress: Callable[[str], None],
    *,
    prebuilt: Prebuilt | None = None,
) -> Ruling:
    obstacle = obstacle_to(job, devices, seat.gpu)
    if obstacle and not obstacle.can_build:
        return Ruling(Result(Outcome(status=Status.UNJUDGEABLE, reason=obstacle.reason)), [], 0.0, [], 1, {})
    reason = obstacle.reason if obstacle else ""
    return rule_on(case_of(job, devices, seat), progress, obstacle=reason, seat=seat, prebuilt=prebuilt)


def case_of(job: Job, devices: Devices, seat: Executor) -> Case:
    options = referee_options(job.options.with_target(devices.target))
    options = options.model_copy(update={"extent": job.procedure, "suite_cases": job.suite_cases})
    secret = secret_from(job.seed)
    return Case(
        job.problem,
        job.candidate,
        options,
        secret,
        seat.gpu,
        seat.cache_dir,
        baseline=job.baseline,
        untrusted_owner=job.untrusted_owner,
    )


def obstacle_to(job: Job, devices: Devices, gpu: Gpu | None) -> Unjudgeable | None:
    if devices.target == EMULATED:
        return Unjudgeable(f"The {EMULATED} target takes C functions alone.")
    for source in filter(None, (job.candidate, job.baseline)):
        if reason := sealed.mismatch(source, gpu.architecture if gpu else None):
            return Unjudgeable(reason)
    found = FORMATS[job.problem.format].why_unjudgeable(job.problem, job.candidate, devices.target)
    return found or (Unjudgeable(devices.obstacle, can_build=True) if devices.obstacle else None)


def sum_up(job: Job, ruling: Ruling, *, target: str, seconds: float) -> Verdict:
    toolchain = Toolchain.discover()
    settings = job.options.model_copy(update={"target": target})
    outcome, layers = ruling.result.outcome, ruling.result.layers
    workloads = outcome.workloads
    if outcome.status is not Status.ACCEPTED:  # a time must not be read as a result
        workloads = tuple(
            workload.model_copy(update={"speedup": None, "timing": None}) for workload in workloads
        )
    speedups = [workload.speedup for workload in workloads if workload.speedup]
    warnings = [*outcome.warnings, *ruling.warnings]
    if missing := [layer for layer in EXPECTED_LAYERS if layers and layer not in layers]:
        warnings.append(Note(id="weak-isolation", message=f"This host cannot provide: {', '.join(missing)}."))
    builds = {(report.name, report.key): report for report in reversed(ruling.builds)}
    return Verdict(
        status=outcome.status,
        reason=outcome.reason,
        passes_source_rules=outcome.passes_source_rules,
        speedup=geometric_mean(speedups) if speedups else None,
        figures=outcome.figures if outcome.status is Status.ACCEPTED else {},
        target=target,
        rules=settings.rules,
        seed=job.seed,
        hashes=job.hashes(),
        options=settings.as_in_verdict(),
        evidence=outcome.evidence,
        detail=outcome.detail,
        log=ruling.result.log,
        replay=settings.command(*job.paths, job.seed),
        workloads=workloads,
        workload_count=outcome.workload_count,
        own_kernels=outcome.own_kernels,
        builds=tuple(
            Build(id=report.name, **report.model_dump(include=set(Build.model_fields)))
            for report in reversed(builds.values())
        ),
        warnings=tuple(warnings),
        isolation=tuple(Note(id=layer, message=LAYERS[layer]) for layer in layers),
        machine={**outcome.machine, "torch": toolchain.torch_version, "python": platform.python_version()},
        attempts=ruling.attempts,
        finished=datetime.now().astimezone().isoformat(timespec="seconds"),
        seconds={**outcome.seconds, "build": round(ruling.build_seconds, 4), "total": round(seconds, 4)},
    )
