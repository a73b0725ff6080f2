"""The verdict on a candidate that cannot even be read."""

import hashlib
from collections.abc import Mapping

from assay.judging.job import Job
from assay.judging.options import Options
from assay.verdict import MACHINE_FAILURE, Status, Verdict


def unreadable_candidate_verdict(
    candidate: str, reason: str, settings: Options, hashes: Mapping[str, str]
) -> Verdict:
    """A model's output must not be able to stop the loop that trains it."""
    return Verdict(
        status=Status.COMPILE_ERROR,
        reason=reason,
        target=settings.target,
        rules=settings.rules,
        seed=None,
        hashes={**hashes, "candidate": hashlib.sha256(candidate.encode(errors="replace")).hexdigest()},
    )


def machine_failure_verdict(job: Job, reason: str, detail: str = "") -> Verdict:
    options = job.options
    return Verdict(
        status=Status.UNJUDGEABLE,
        reason=reason,
        detail=detail,
        target=options.target,
        rules=options.rules,
        seed=job.seed,
        hashes=job.hashes(),
        options=options.as_in_verdict(),
        replay=options.command(*job.paths, job.seed),
        warnings=(MACHINE_FAILURE,),
    )


def is_machine_failure(verdict: Verdict) -> bool:
    return any(warning.id == MACHINE_FAILURE.id for warning in verdict.warnings)
