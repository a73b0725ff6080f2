"""The verdict on a job whose machine failed."""

from assay.judging.job import Job
from assay.verdict import MACHINE_FAILURE, Status, Verdict


def machine_failure(job: Job, reason: str, detail: str = "") -> Verdict:
    settings = job.settings
    return Verdict(
        status=Status.UNJUDGEABLE,
        reason=reason,
        detail=detail,
        target=settings.target,
        rules=settings.rules,
        seed=job.seed,
        hashes=job.hashes(),
        options=settings.as_in_verdict(),
        replay=settings.command(*job.paths, job.seed),
        warnings=(MACHINE_FAILURE,),
    )


def is_machine_failure(verdict: Verdict) -> bool:
    return any(warning.id == MACHINE_FAILURE.id for warning in verdict.warnings)
