"""Whether a listed problem can be judged. Its code runs where a verdict would run it."""

from concurrent.futures import CancelledError
from dataclasses import dataclass

from assay.errors import AssayError, MachineError, UsageError
from assay.formats import FORMATS
from assay.health.api import health_of
from assay.health.recognition import syntax_error
from assay.judging.job import Job
from assay.judging.options import Procedure
from assay.judging.scheduler import JobHandle, Scheduler
from assay.problem import Source
from assay.remote.contest import ProblemHealth
from assay.service.problems.templates import JobTemplate
from assay.verdict import Status, Verdict


@dataclass(frozen=True)
class Finding:
    health: ProblemHealth
    reason: str = ""
    workloads: tuple[str, ...] = ()

    @property
    def is_unjudgeable(self) -> bool:
        return self.health in ("broken", "constant")

    def require_judgeable(self, what: str) -> None:
        if self.is_unjudgeable:
            raise UsageError(f"{what} cannot be judged. {self.reason}")
        if self.health == "not_checked":
            raise MachineError(f"{what} could not be checked, so try again. {self.reason}")


def check_syntax(job: Job) -> Finding:
    """What can be said without running anything."""
    source = job.problem.source
    is_python = source.name.endswith(".py") and not job.is_c_function
    error = syntax_error(source) if is_python else ""
    return Finding("broken", error) if error else Finding("checking")


def check(template: JobTemplate, scheduler: Scheduler, priority: int = 0) -> Finding:
    """Waits for the answer. Raises UsageError for a problem that cannot be read."""
    job = template.job()
    if (finding := check_syntax(job)).is_unjudgeable:
        return finding

    def judge(job: Job) -> Verdict:
        return scheduler.submit(job, handle=JobHandle(priority=priority)).result()

    try:
        verdict = judge(job.model_copy(update={"procedure": Procedure.VALIDATION}))
        finding = Finding(*health_of(verdict), tuple(each.id for each in verdict.workloads))
        if finding.is_unjudgeable and job.options.rules == "source":  # these ask less of a problem
            reference = Source(name="candidate.py", text=_reference_as_candidate(job))
            if judge(template.job(reference)).status is not Status.UNJUDGEABLE:
                return Finding("sound", workloads=finding.workloads)
    except (AssayError, CancelledError) as error:
        return Finding("not_checked", str(error) or "The server is stopping.")
    return finding


def _reference_as_candidate(job: Job) -> str:
    return "".join(FORMATS[job.problem.format].reference_as_candidate(job.problem))
