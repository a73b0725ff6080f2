"""The three ways in which a verdict is made."""

import hashlib
import platform
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from assay.building.toolchain import Toolchain
from assay.judging.coordinator.attempt import Evaluation
from assay.judging.job import Job
from assay.judging.options import Options
from assay.sandbox.policy import EXPECTED_LAYERS, LAYERS
from assay.timing.scoring import geometric_mean
from assay.verdict import MACHINE_FAILURE, Build, Note, Status, Verdict


def to_verdict(job: Job, evaluation: Evaluation, *, target: str, seconds: float) -> Verdict:
    outcome, seen, layers = evaluation.outcome, evaluation.observations, evaluation.layers
    if outcome.status is not Status.ACCEPTED:  # a time must not be read as a result
        untimed = (each.model_copy(update={"speedup": None, "timing": None}) for each in seen.workloads)
        seen = seen.model_copy(update={"workloads": tuple(untimed), "figures": {}})
    speedups = [workload.speedup for workload in seen.workloads if workload.speedup]
    warnings = list(seen.warnings)
    if outcome.machine_failed and outcome.status is Status.UNJUDGEABLE:
        warnings.append(MACHINE_FAILURE)
    if missing := [layer for layer in EXPECTED_LAYERS if layers and layer not in layers]:
        warnings.append(Note(id="weak-isolation", message=f"This host cannot provide: {', '.join(missing)}."))
    builds = {(report.name, report.key): report for report in reversed(evaluation.builds)}
    versions = {"torch": Toolchain.discover().torch_version, "python": platform.python_version()}
    return Verdict(
        **_about(job, job.options.with_target(target)),
        status=outcome.status,
        reason=outcome.reason,
        evidence=outcome.evidence,
        detail=outcome.detail,
        log=evaluation.log,
        passes_source_rules=seen.passes_source_rules,
        speedup=geometric_mean(speedups) if speedups else None,
        figures=seen.figures,
        workloads=seen.workloads,
        workload_count=seen.workload_count,
        accuracy=seen.accuracy,
        own_kernels=seen.own_kernels,
        builds=tuple(
            Build(id=report.name, **report.model_dump(include=set(Build.model_fields)))
            for report in reversed(builds.values())
        ),
        warnings=tuple(warnings),
        isolation=tuple(Note(id=layer, message=LAYERS[layer]) for layer in layers),
        machine={**seen.machine, **versions},
        attempts=evaluation.attempts,
        finished=datetime.now().astimezone().isoformat(timespec="seconds"),
        seconds={**seen.seconds, "build": round(evaluation.build_seconds, 4), "total": round(seconds, 4)},
    )


def machine_failure_verdict(job: Job, reason: str, detail: str = "") -> Verdict:
    """For a job that was lost with its node or its thread."""
    about = _about(job, job.options)
    return Verdict(
        **about, status=Status.UNJUDGEABLE, reason=reason, detail=detail, warnings=(MACHINE_FAILURE,)
    )


def unreadable_candidate_verdict(
    candidate: str, reason: str, options: Options, hashes: Mapping[str, str]
) -> Verdict:
    """A model's output must not be able to stop the loop that trains it."""
    return Verdict(
        status=Status.COMPILE_ERROR,
        reason=reason,
        target=options.target,
        rules=options.rules,
        seed=None,
        hashes={**hashes, "candidate": hashlib.sha256(candidate.encode(errors="replace")).hexdigest()},
    )


def is_machine_failure(verdict: Verdict) -> bool:
    return any(warning.id == MACHINE_FAILURE.id for warning in verdict.warnings)


def _about(job: Job, options: Options) -> dict[str, Any]:
    return {
        "target": options.target,
        "rules": options.rules,
        "seed": job.seed,
        "hashes": job.hashes(),
        "options": options.as_in_verdict(),
        "replay": options.command(*job.paths, job.seed),
    }
