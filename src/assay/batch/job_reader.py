"""Reads a plan's files, and keeps a hash of each job's content in place of the content."""

import hashlib
import json
from pathlib import Path

from assay.batch.plan import BadJob, Plan, PlannedJob
from assay.batch.run_folder import Place
from assay.errors import UsageError
from assay.formats.flashinfer_trace.traces import has_traces
from assay.judging.job import Job
from assay.judging.options import Options


class JobReader:
    def __init__(self, plan: Plan) -> None:
        self.hashes: dict[Place, str] = {}
        """Of the good jobs that have been read."""
        self.with_traces: set[Place] = set()
        self.bad_jobs = list(plan.bad_jobs)
        self.refused: set[Place] = set()
        self._first_places: dict[tuple[Path, Path], Place] = {}

    def check(self, planned: PlannedJob, options: Options) -> bool:
        """Whether the job is good. Two files that have been read as a pair are not read again."""
        first = self._first_places.setdefault((planned.problem_path, planned.candidate_path), planned.place)
        if first not in self.hashes:
            return planned.place not in self.refused and self.read(planned, options, "") is not None
        self.hashes[planned.place] = self.hashes[first]
        if first in self.with_traces:
            self.with_traces.add(planned.place)
        return True

    def read(self, planned: PlannedJob, options: Options, seed: str) -> Job | None:
        try:
            job = Job.from_files(planned.problem_path, planned.candidate_path, options, seed)
        except UsageError as error:
            self.refuse(planned, error)
            return None
        # Not `job.hashes()`, which would miss a format's other files. Defaults are left out, so that a new
        # option does not outdate every verdict.
        content = job.model_dump(
            mode="json", include={"problem", "candidate", "baseline", "suite_cases"}, exclude_defaults=True
        )
        self.hashes[planned.place] = hash_of(content)
        if has_traces(job.problem):
            self.with_traces.add(planned.place)
        return job

    def refuse(self, planned: PlannedJob, error: BaseException | None) -> None:
        self.bad_jobs.append(BadJob.at(planned.named_in, planned.line, str(error)))
        self.refused.add(planned.place)
        self.hashes.pop(planned.place, None)


def hash_of(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
