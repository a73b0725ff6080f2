"""Reads a plan's jobs, and keeps a hash of each job's content in place of the content."""

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

from assay.batch.job_options import merged, own_choices, own_seed
from assay.batch.jobs_file import candidate_text, own_keys
from assay.batch.plan import BadJob, Plan, PlannedJob
from assay.batch.rows import Fields
from assay.batch.run_folder import Place
from assay.errors import UsageError
from assay.formats import open_candidate
from assay.formats.flashinfer_trace.traces import has_traces
from assay.formats.reading import InputFile
from assay.formats.sources import source_from_text
from assay.judging.job import Job
from assay.judging.options import Choices, Options
from assay.judging.shared_constants import SharedConstants
from assay.verdict import CHECKS_VERSION


class _Identity(NamedTuple):
    """What a verdict depends on, but for the target, which is chosen later."""

    content: str
    options: str
    seed: str | None


class JobReader:
    def __init__(self, plan: Plan, choices: Choices, seed: str | None, *, is_remote: bool = False) -> None:
        self.identities: dict[Place, _Identity] = {}
        """Of the good jobs that have been read."""
        self.with_traces: set[Place] = set()
        self.bad_jobs = list(plan.bad_jobs)
        self.refused: set[Place] = set()
        self._plan, self._choices, self._seed, self._is_remote = plan, choices, seed, is_remote
        self._options = Options.of(**choices)
        self._constants = SharedConstants(self._options.constants)
        self._first_places: dict[tuple[Path | None, Path | None], Place] = {}

    def check(self, planned: PlannedJob) -> bool:
        """Whether the job is good. Two files that have been read as a pair are not read again."""
        first = planned.place
        if planned.row is None:
            first = self._first_places.setdefault((planned.problem_path, planned.candidate_path), first)
        if first not in self.identities:
            return planned.place not in self.refused and self.read(planned, "") is not None
        self.identities[planned.place] = self.identities[first]
        if first in self.with_traces:
            self.with_traces.add(planned.place)
        return True

    def check_constants(self) -> None:
        """Raises UsageError for a constant of the run that no problem has."""
        seen: set[int] = set()
        for planned in self._plan.jobs:
            if not self._constants.unused:
                return
            problem = hash(planned.problem_path or _row_of(planned)["problem_text"])
            if problem not in seen and self.check(planned):  # one good job shows what its problem has
                seen.add(problem)
        self._constants.check_each_is_used()

    def read(self, planned: PlannedJob, random_seed: str, target: str | None = None) -> Job | None:
        """`random_seed` is for a job that has no seed of its own or from the run."""
        row = _row_of(planned)
        try:
            seed = self._seed if (own := own_seed(row)) is None else own
            job = self._with_known_constants(planned, row, random_seed if seed is None else seed)
        except UsageError as error:
            self.refuse(planned, error)
            return None
        # Not `job.hashes()`, which would miss a format's other files. Defaults are left out, so that a new
        # option does not outdate every verdict.
        content = job.model_dump(
            mode="json",
            include={"problem", "candidate", "baseline", "suite_cases", "views"},
            exclude_defaults=True,
        )
        options = sys.intern(json.dumps(job.options.model_dump(mode="json", exclude_defaults=True)))
        self.identities[planned.place] = _Identity(hash_of(content), options, seed)
        if has_traces(job.problem):
            self.with_traces.add(planned.place)
        return job.model_copy(update={"options": job.options.with_target(target)}) if target else job

    def job_hash(self, place: Place, target: str) -> str:
        """The verdict on a GPU is not the one on a CPU, though both were asked for as `auto`."""
        content, options, seed = self.identities[place]
        return hash_of([content, json.loads(options) | {"target": target}, seed, CHECKS_VERSION])

    def _with_known_constants(self, planned: PlannedJob, row: Fields, seed: str) -> Job:
        """The run's constants apply where the problem has them. A job's own must all exist."""
        own = own_choices(row, self._plan.folder, is_remote=self._is_remote)
        options = merged(self._choices, own) if own else self._options
        return self._constants.read(
            lambda known: _read_job(planned, row, known, seed), options, required=own.get("constants") or ()
        )

    def refuse(self, planned: PlannedJob, error: BaseException | None) -> None:
        self.bad_jobs.append(BadJob.at(planned.named_in, planned.line, str(error)))
        self.refused.add(planned.place)
        self.identities.pop(planned.place, None)


def extra_of(planned: PlannedJob) -> Fields:
    return own_keys(planned.row.fields()) if planned.row else planned.labels


def inline_sources(planned: PlannedJob) -> tuple[str | None, str | None]:
    """The problem's text and the candidate's, or None for one that is a file."""
    row = _row_of(planned)
    return (
        None if planned.problem_path else row["problem_text"],
        None if planned.candidate_path else candidate_text(row),
    )


def _row_of(planned: PlannedJob) -> Fields:
    return planned.row.fields() if planned.row else {}


def _read_job(planned: PlannedJob, row: Fields, options: Options, seed: str) -> Job:
    if planned.candidate_path is None:
        return Job.from_text(planned.problem_path or row["problem_text"], candidate_text(row), options, seed)
    if row.get("completion") is not None and not os.path.lexists(planned.candidate_path):
        raise UsageError(
            f'There is no file {planned.candidate_path}. To judge the completion, leave out "candidate".'
        )
    if planned.problem_path:
        return Job.from_files(planned.problem_path, planned.candidate_path, options, seed)
    problem = InputFile(source_from_text(row["problem_text"], "problem.py", "problem"))
    return Job.from_inputs(problem, open_candidate(planned.candidate_path), options, seed)


def hash_of(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
