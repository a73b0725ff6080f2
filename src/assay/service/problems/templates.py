"""A problem that waits for candidates, and the hash that tells its editions apart."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from assay.errors import UsageError
from assay.formats.reading import InputFile
from assay.formats.sources import source_from_text
from assay.judging.coordinator.verdicts import unreadable_candidate_verdict
from assay.judging.job import Job
from assay.judging.options import Options
from assay.problem import Source
from assay.service.submissions import NewSubmission
from assay.verdict import CHECKS_VERSION

_NO_CANDIDATE = Source(name="candidate.py", text="")


@dataclass(frozen=True)
class JobTemplate:
    """A problem with its options, which lacks only a candidate."""

    problem: InputFile
    options: Options
    untrusted_owner: str | None = None
    hide: tuple[Path, ...] = ()
    """What no candidate may read."""

    @classmethod
    def of_text(cls, text: str, options: Options, untrusted_owner: str | None) -> "JobTemplate":
        source = source_from_text(text, "problem.py", "problem")
        return cls(InputFile(source, origin="client"), options, untrusted_owner)

    def job(self, candidate: Source = _NO_CANDIDATE, seed: str | None = None) -> Job:
        own = InputFile(candidate, origin="client")
        job = Job.from_inputs(self.problem, own, self.options, seed, hide=self.hide)
        return job.model_copy(update={"untrusted_owner": self.untrusted_owner})

    def submission(self, name: str, candidate: Source, base_job: Job) -> NewSubmission:
        """With the seed of `base_job`. A candidate that cannot be read has its verdict at once."""
        try:
            return NewSubmission(name, self.job(candidate, base_job.seed), sent=candidate)
        except UsageError as error:
            options, hashes = base_job.options, base_job.hashes()
            verdict = unreadable_candidate_verdict(candidate.text, str(error), options, hashes)
            return NewSubmission(name, base_job.model_copy(update={"candidate": candidate}), verdict=verdict)


def edition_of(job: Job) -> str:
    """A hash of all that makes speed-ups incomparable, or lets other candidates pass."""
    relevant = {
        "problem": {"source", "workloads", "selection"},
        "baseline": True,
        "suite_cases": True,
        "options": Options.model_fields.keys() - {"target", "suite", "timeout", "time_budget"},
    }
    unnamed = job.model_copy(update={"options": without_paths(job.options)})
    text = unnamed.model_dump_json(include=relevant, exclude_defaults=True)  # type: ignore[arg-type]
    return hashlib.sha256(f"{CHECKS_VERSION} {text}".encode()).hexdigest()


def without_paths(options: Options) -> Options:
    baseline = "sealed" if options.baseline_path else options.baseline
    shown = {"include": ["hidden"] * len(options.include), "env": options.variable_names}
    return options.model_copy(update={"baseline": baseline, "suite": options.suite and "hidden", **shown})
