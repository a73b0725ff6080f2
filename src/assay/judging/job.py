"""All that one verdict needs, as data that can travel to another machine."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field
from typing_extensions import Self

from assay.errors import UsageError
from assay.formats import open_candidate, open_problem, read_problem, sealed
from assay.formats.cfunction import reader as cfunction
from assay.formats.reading import InputFile, ProblemOptions
from assay.formats.sources import source_from_text
from assay.formats.suites import suite_for
from assay.judging.access import views
from assay.judging.options import Options, Procedure
from assay.judging.protocol.referee import AttemptSpec, Role
from assay.judging.protocol.seeds import new_seed_text, secret_from
from assay.problem import Problem, Record, Source, View
from assay.suite import Suite, SuiteCase
from assay.targets import EMULATED
from assay.text import encodable

FilePath = str | os.PathLike[str]


def _stored_as(key: str, **field: Any) -> Any:
    """Jobs lie in the server's database, and their JSON is hashed to recognise stored work."""
    return Field(alias=key, **field)


class Surroundings(Record):
    """For the hint that names a flag. That tells what exists here, so only the user's own code gets it."""

    folders: tuple[str, ...]
    withheld: tuple[str, ...]

    @classmethod
    def of(cls, problem: InputFile, candidate: InputFile, withheld: Sequence[Path]) -> Self | None:
        if candidate.origin != "user":
            return None
        paths = (each.path for each in (candidate, problem) if each.path)
        folders = [whole.parent for path in paths for whole in (path.absolute(), path.resolve())]
        return cls(
            folders=tuple(encodable(str(each)) for each in dict.fromkeys([*folders, Path().absolute()])),
            withheld=tuple(encodable(str(each)) for each in withheld),
        )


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
    views: dict[Role, View] = {}
    surroundings: Surroundings | None = None

    @classmethod
    def from_files(
        cls,
        problem: FilePath,
        candidate: FilePath,
        options: Options,
        seed: str | None = None,
        *,
        hide: Sequence[Path] = (),
    ) -> Self:
        """Raises UsageError for a file that cannot be read or is not what it should be."""
        job = cls.from_inputs(
            open_problem(Path(problem)), open_candidate(Path(candidate)), options, seed, hide=hide
        )
        paths = encodable(os.fspath(problem)), encodable(os.fspath(candidate))
        return job.model_copy(update={"paths": paths})

    @classmethod
    def from_text(
        cls, problem: str | Path, candidate: str, options: Options, seed: str | None = None
    ) -> Self:
        own = InputFile(source_from_text(candidate, "candidate.py", "candidate"), origin="text")
        if isinstance(problem, Path):
            return cls.from_inputs(open_problem(problem), own, options, seed)
        stated = InputFile(source_from_text(problem, "problem.py", "problem"), origin="text")
        return cls.from_inputs(stated, own, options, seed)

    @classmethod
    def from_inputs(
        cls,
        problem: InputFile,
        candidate: InputFile,
        options: Options,
        seed: str | None = None,
        *,
        baseline: InputFile | None = None,
        hide: Sequence[Path] = (),
    ) -> Self:
        """`baseline` takes the place of the one that the options name. Neither may read what is to `hide`."""
        other = _read_baseline(problem, baseline, options)
        stated, code = read_problem(problem, candidate, _problem_options(options, other))
        options.check_fit(stated.source.name, is_c_function=stated.format == cfunction.NAME)
        hidden = [*views.withheld(stated, problem, options), *(path.resolve() for path in hide)]
        found: dict[Role, View] = {
            "reference": views.for_reference(stated, problem, options),
            "candidate": views.for_solution(stated, problem, views.Side(code, candidate), options, hidden),
            "baseline": views.for_solution(stated, problem, other, options, hidden) if other else View(),
        }
        return cls(
            problem=stated,
            candidate=code,
            baseline=other.source if other else None,
            suite_cases=suite_for(Path(options.suite), stated, _shown_path(problem)).cases
            if options.suite
            else (),
            options=options,
            seed=encodable(new_seed_text() if seed is None else str(seed)),
            paths=(_shown_path(problem), _shown_path(candidate)),
            views={role: view for role, view in found.items() if view != View()},
            surroundings=Surroundings.of(problem, candidate, hidden),
        )

    @property
    def is_c_function(self) -> bool:
        """Then it goes to the aarch64 target, whichever the jobs around it have."""
        return self.problem.format == cfunction.NAME

    @property
    def target(self) -> str:
        return EMULATED if self.is_c_function else self.options.target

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
            views=self.views,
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


def _shown_path(given: InputFile) -> str:
    return encodable(str(given.tree or given.path or given.source.name))


def _read_baseline(problem: InputFile, given: InputFile | None, options: Options) -> views.Side | None:
    if given is None and (path := options.baseline_path):
        if sealed.is_folder(path):
            return views.Side(source := sealed.read_baseline(path), InputFile(source))
        given = open_candidate(path, "baseline")
    return views.Side(read_problem(problem, given, _problem_options(options))[1], given) if given else None


def _problem_options(options: Options, baseline: views.Side | None = None) -> ProblemOptions:
    source = baseline.source if baseline else None
    return ProblemOptions(
        options.chosen_precision, options.constants, tuple(options.workloads), options.backward, source
    )
