"""All that one verdict needs, as data that can travel to another machine."""

import hashlib
import os
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field
from typing_extensions import Self

from assay.errors import UsageError
from assay.formats import open_problem, read_files, read_problem, sealed
from assay.formats.cfunction import reader as cfunction
from assay.formats.reading import InputFile, ProblemOptions
from assay.formats.sources import source_from_text
from assay.formats.suites import suite_for
from assay.judging.options import Options, Procedure
from assay.judging.protocol.referee import AttemptSpec
from assay.judging.protocol.seeds import new_seed_text, secret_from
from assay.problem import Problem, Record, Source
from assay.suite import Suite, SuiteCase
from assay.text import encodable

FilePath = str | os.PathLike[str]


def _stored_as(key: str, **field: Any) -> Any:
    """Jobs lie in the server's database, and their JSON is hashed to recognise stored work."""
    return Field(alias=key, **field)


class Job(Record):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    problem: Problem
    candidate: Source
    options: Options = _stored_as("settings")
    seed: str
    paths: tuple[str, str]
    """For the command that replays the verdict."""
    baseline: Source | None = None
    suite_cases: tuple[SuiteCase, ...] = ()
    procedure: Procedure = _stored_as("extent", default=Procedure.VERDICT)
    untrusted_owner: str | None = _stored_as("stranger", default=None)
    """Who sent the problem, if it is not trusted. Its referee is then in a sandbox, and theirs alone."""

    @classmethod
    def from_files(
        cls, problem: FilePath, candidate: FilePath, options: Options, seed: str | None = None
    ) -> Self:
        """Raises UsageError for a file that cannot be read or is not what it should be."""
        problem_options = _problem_options(options)
        read = read_files(Path(problem), Path(candidate), problem_options)
        return cls._of(read, problem_options, options, seed, (os.fspath(problem), os.fspath(candidate)))

    @classmethod
    def from_text(
        cls, problem: str | Path, candidate: str, options: Options, seed: str | None = None
    ) -> Self:
        own = InputFile(source_from_text(candidate, "candidate.py", "candidate"))
        if isinstance(problem, Path):
            return cls.from_inputs(open_problem(problem), own, options, seed)
        return cls.from_inputs(
            InputFile(source_from_text(problem, "problem.py", "problem")), own, options, seed
        )

    @classmethod
    def from_inputs(
        cls, problem: InputFile, candidate: InputFile, options: Options, seed: str | None = None
    ) -> Self:
        problem_options = _problem_options(options)
        paths = str(problem.path or problem.source.name), str(candidate.path or candidate.source.name)
        return cls._of(
            read_problem(problem, candidate, problem_options), problem_options, options, seed, paths
        )

    @classmethod
    def _of(
        cls,
        read: tuple[Problem, Source],
        problem_options: ProblemOptions,
        options: Options,
        seed: str | None,
        paths: tuple[str, str],
    ) -> Self:
        options.check_fit(read[0].source.name, is_c_function=read[0].format == cfunction.NAME)
        return cls(
            problem=read[0],
            candidate=read[1],
            baseline=problem_options.baseline,
            suite_cases=suite_for(Path(options.suite), read[0], paths[0]).cases if options.suite else (),
            options=options,
            seed=encodable(new_seed_text() if seed is None else str(seed)),
            paths=(encodable(paths[0]), encodable(paths[1])),
        )

    @property
    def is_c_function(self) -> bool:
        """Then it goes to the aarch64 target, whichever the jobs around it have."""
        return self.problem.format == cfunction.NAME

    def spec(self, target: str) -> AttemptSpec:
        """What the referee gets, once the target has been chosen."""
        return AttemptSpec(
            problem=self.problem,
            candidate=None if self.procedure is Procedure.VALIDATION else self.candidate,
            baseline=self.baseline,
            options=self.options.with_target(target),
            secret=secret_from(self.seed),
            procedure=self.procedure,
            suite_cases=self.suite_cases,
            untrusted_owner=self.untrusted_owner,
        )

    def require_torch(self, purpose: str) -> Self:
        if self.is_c_function:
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


def _problem_options(options: Options) -> ProblemOptions:
    folder = options.sealed_baseline
    baseline = sealed.read_baseline(folder) if folder else None
    return ProblemOptions(
        options.chosen_precision, options.constants, tuple(options.workloads), options.backward, baseline
    )
