"""What a run is to judge, whichever kind of input named it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path

from assay.batch.results import PlannedProblem, RunManifest
from assay.batch.rows import Fields, StoredRow
from assay.text import encodable
from assay.verdict import Note, Part


class BadJob(Part):
    """A line or a file that can get no verdict."""

    file: str
    line: int | None = None
    reason: str

    @classmethod
    def at(cls, file: Path, line: int | None, reason: str) -> "BadJob":
        return cls(file=encodable(str(file)), line=line, reason=encodable(reason))

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.reason}"


@dataclass(frozen=True, slots=True)
class PlannedJob:
    problem: str
    candidate: str
    repeat: int
    """These three are the job's place in the results."""
    problem_path: Path | None
    candidate_path: Path | None
    """None where the source is in the row."""
    named_in: Path
    line: int | None
    level: int | None
    problem_id: int
    sample_id: int
    """These three are its place in KernelBench's files."""
    row: StoredRow | None = None
    """Of a jobs file, if it holds more than two paths."""
    labels: Fields = field(default_factory=dict)
    """Its own keys with short values, by which a report can group it even without a verdict."""

    @property
    def place(self) -> tuple[str, str, int]:
        return self.problem, self.candidate, self.repeat


@dataclass(frozen=True)
class Plan:
    jobs: Sequence[PlannedJob]
    bad_jobs: Sequence[BadJob]
    problems: Sequence[str]
    """Also those that have no candidate."""
    folder: Path = Path()
    """Where the paths in a job's own options start."""
    problem_labels: Mapping[str, Fields] = field(default_factory=dict)
    """For the problems that have no candidate."""
    warnings: Sequence[Note] = ()

    def by_problem(self) -> dict[str, list[PlannedJob]]:
        groups: dict[str, list[PlannedJob]] = {problem: [] for problem in self.problems}
        for job in self.jobs:
            groups[job.problem].append(job)
        return groups

    def manifest(self) -> RunManifest:
        return RunManifest(problems=tuple(starmap(self._planned_problem, self.by_problem().items())))

    def _planned_problem(self, problem: str, jobs: Sequence[PlannedJob]) -> PlannedProblem:
        labels = [job.labels for job in jobs] or [self.problem_labels.get(problem, {})]
        return PlannedProblem(
            problem=problem,
            candidates=tuple(job.candidate for job in jobs),
            labels=tuple(labels) if any(labels) else (),
        )
