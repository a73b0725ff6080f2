"""What a run is to judge, whichever kind of input named it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from assay.batch.results import PlannedProblem, RunManifest
from assay.text import encodable
from assay.verdict import Part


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
    problem_path: Path
    candidate_path: Path
    named_in: Path
    line: int | None
    level: int | None
    problem_id: int
    sample_id: int
    """These three are its place in KernelBench's files."""

    @property
    def place(self) -> tuple[str, str, int]:
        return self.problem, self.candidate, self.repeat


@dataclass(frozen=True)
class Plan:
    jobs: Sequence[PlannedJob]
    bad_jobs: Sequence[BadJob]
    problems: Sequence[str]
    """Also those that have no candidate."""

    def by_problem(self) -> dict[str, list[PlannedJob]]:
        groups: dict[str, list[PlannedJob]] = {problem: [] for problem in self.problems}
        for job in self.jobs:
            groups[job.problem].append(job)
        return groups

    def manifest(self) -> RunManifest:
        return RunManifest(
            problems=tuple(
                PlannedProblem(problem=problem, candidates=tuple(job.candidate for job in jobs))
                for problem, jobs in self.by_problem().items()
            )
        )
