"""The three ways in which a verdict is made."""

import hashlib
import platform
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from assay.building.toolchain import Toolchain
from assay.judging.access import hints
from assay.judging.coordinator.attempt import Evaluation
from assay.judging.job import Job
from assay.judging.options import Options
from assay.judging.protocol.referee import Finished
from assay.sandbox.policy import EXPECTED_LAYERS, LAYERS
from assay.timing.scoring import geometric_mean, noise_of_mean
from assay.timing.stopping import NOISY_MARGIN
from assay.verdict import MACHINE_FAILURE, Build, Note, PeakMemory, Status, Verdict, WorkloadResult

_MEASURED = ("speedup", "speedup_end_to_end", "timing", "roof", "peak_memory")
_MAY_LACK_A_FILE = (Status.RUNTIME_ERROR, Status.COMPILE_ERROR, Status.UNJUDGEABLE)


def to_verdict(job: Job, evaluation: Evaluation, *, target: str, seconds: float) -> Verdict:
    outcome, seen, layers = evaluation.outcome, evaluation.observations, evaluation.layers
    if outcome.status is not Status.ACCEPTED:  # a time must not be read as a result
        untimed = (each.model_copy(update=dict.fromkeys(_MEASURED)) for each in seen.workloads)
        seen = seen.model_copy(update={"workloads": tuple(untimed), "figures": {}})
    measured, noise_warnings = _over_workloads(seen.workloads)
    warnings = [*seen.warnings, *noise_warnings]
    if outcome.machine_failed and outcome.status is Status.UNJUDGEABLE:
        warnings.append(MACHINE_FAILURE)
    if missing := [layer for layer in EXPECTED_LAYERS if layers and layer not in layers]:
        warnings.append(Note(id="weak-isolation", message=f"This host cannot provide: {', '.join(missing)}."))
    builds = {(report.name, report.key): report for report in reversed(evaluation.builds)}
    versions = {"torch": Toolchain.discover().torch_version, "python": platform.python_version()}
    return Verdict(
        **_about(job, job.options.with_target(target)),
        status=outcome.status,
        reason=_with_flag(job, outcome),
        evidence=outcome.evidence,
        detail=outcome.detail,
        log=evaluation.log,
        passes_source_rules=seen.passes_source_rules,
        **measured,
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


def _with_flag(job: Job, outcome: Finished) -> str:
    if job.surroundings is None or outcome.status not in _MAY_LACK_A_FILE:
        return outcome.reason
    folders, hidden = (
        list(map(Path, each)) for each in (job.surroundings.folders, job.surroundings.withheld)
    )
    flag = hints.flag_for(f"{outcome.reason}\n{outcome.detail}", folders, hidden, job.options.variable_names)
    return f"{outcome.reason.rstrip('.')}. {flag}" if flag else outcome.reason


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


def _over_workloads(workloads: Sequence[WorkloadResult]) -> tuple[dict[str, Any], list[Note]]:
    """The verdict's figures, and a warning if they are noisy."""
    if not (speedups := [each.speedup for each in workloads if each.speedup]):
        return {}, []
    noises = [each.timing.noise if each.timing else 0.0 for each in workloads if each.speedup]
    speedup = geometric_mean(speedups, noises)
    found: dict[str, Any] = {"speedup": speedup}
    if end_to_end := [each.speedup_end_to_end for each in workloads if each.speedup_end_to_end]:
        found["speedup_end_to_end"] = speedup if end_to_end == speedups else geometric_mean(end_to_end)
    found["roof"] = max(
        workloads, key=lambda each: each.timing.candidate.scored_ns if each.timing else 0
    ).roof
    if peaks := [each.peak_memory for each in workloads if each.peak_memory]:
        candidate, baseline = max(each.candidate for each in peaks), max(each.baseline for each in peaks)
        found["peak_memory"] = PeakMemory(candidate=candidate, baseline=baseline)
    spread = (speedup.high - speedup.low) / 2 / speedup.value
    message = f"The timing is uncertain by ±{spread:.0%}. An idle machine or more --time-budget helps."
    return found, [Note(id="noisy-clock", message=message)] * (noise_of_mean(noises) > NOISY_MARGIN)


def _about(job: Job, options: Options) -> dict[str, Any]:
    return {
        "target": options.target,
        "rules": options.rules,
        "seed": job.seed,
        "hashes": job.hashes(),
        "options": options.as_in_verdict(),
        "replay": options.command(*job.paths, job.seed),
    }
