"""All that one verdict needs, as data that can travel to another machine."""

import hashlib
import os
from pathlib import Path
from typing import Self

from assay.errors import UsageError
from assay.formats import open_problem, read_files, read_problem
from assay.formats.cfunction import reader as cfunction
from assay.formats.reading import Given, Wishes
from assay.formats.sources import source_from_text
from assay.formats.suites import read_suite
from assay.formats.traceset import sealed
from assay.judging.orders import Extent
from assay.judging.secret import new_seed_text
from assay.judging.settings import Settings
from assay.problem import Problem, Record, Source
from assay.suite import Suite, SuiteCase
from assay.text import encodable

FilePath = str | os.PathLike[str]


class Job(Record):
    problem: Problem
    candidate: Source
    settings: Settings
    seed: str
    paths: tuple[str, str]
    """For the command that replays the verdict."""
    baseline: Source | None = None
    suite_cases: tuple[SuiteCase, ...] = ()
    extent: Extent = "whole"
    stranger: str | None = None
    """Who sent the problem, if it is not trusted. Its referee is then in a sandbox, and theirs alone."""

    @classmethod
    def from_files(
        cls, problem: FilePath, candidate: FilePath, settings: Settings, seed: str | None = None
    ) -> Self:
        """Raises UsageError for a file that cannot be read or is not what it should be."""
        wishes = _wishes(settings)
        read = read_files(Path(problem), Path(candidate), wishes)
        return cls._of(read, wishes, settings, seed, (os.fspath(problem), os.fspath(candidate)))

    @classmethod
    def from_text(
        cls, problem: str | Path, candidate: str, settings: Settings, seed: str | None = None
    ) -> Self:
        own = Given(source_from_text(candidate, "candidate.py", "candidate"))
        if isinstance(problem, Path):
            return cls.from_given(open_problem(problem), own, settings, seed)
        return cls.from_given(Given(source_from_text(problem, "problem.py", "problem")), own, settings, seed)

    @classmethod
    def from_given(
        cls, problem: Given, candidate: Given, settings: Settings, seed: str | None = None
    ) -> Self:
        wishes = _wishes(settings)
        paths = str(problem.path or problem.source.name), str(candidate.path or candidate.source.name)
        return cls._of(read_problem(problem, candidate, wishes), wishes, settings, seed, paths)

    @classmethod
    def _of(
        cls,
        read: tuple[Problem, Source],
        wishes: Wishes,
        settings: Settings,
        seed: str | None,
        paths: tuple[str, str],
    ) -> Self:
        settings.check_fit(read[0].source.name, is_emulated=read[0].format == cfunction.NAME)
        return cls(
            problem=read[0],
            candidate=read[1],
            baseline=wishes.baseline,
            suite_cases=read_suite(Path(settings.suite)).cases if settings.suite else (),
            settings=settings,
            seed=encodable(new_seed_text() if seed is None else str(seed)),
            paths=(encodable(paths[0]), encodable(paths[1])),
        )

    @property
    def is_emulated(self) -> bool:
        """Then it goes to the aarch64 target, whichever the jobs around it have."""
        return self.problem.format == cfunction.NAME

    def on_torch(self, purpose: str) -> Self:
        if self.is_emulated:
            raise UsageError(f"A C problem cannot be {purpose}.")
        return self

    def hashes(self) -> dict[str, str]:
        """Of the text as read, so a byte order mark or other line ends change nothing."""
        texts = {
            **{f"problem/{name}": text for name, text in self.problem.source.companions.items()},
            **self.candidate.companions,
            **({"baseline": self.baseline.text} if self.baseline else {}),
            **({"suite": Suite(cases=self.suite_cases).model_dump_json()} if self.suite_cases else {}),
            "problem": self.problem.source.text,
            "candidate": self.candidate.text,
        }
        return {name: hashlib.sha256(text.encode()).hexdigest() for name, text in texts.items()}


def _wishes(settings: Settings) -> Wishes:
    folder = settings.sealed_baseline
    baseline = sealed.read_baseline(folder) if folder else None
    return Wishes(
        settings.precision, settings.constants, tuple(settings.workloads), settings.backward, baseline
    )
