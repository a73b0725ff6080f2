"""What an audit is given: problems, their kernels, and the author's own mutants and suites."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from assay.batch.jobs_file import Fields, folder_of, path_in, read_lines
from assay.batch.plan import BadJob
from assay.errors import UsageError
from assay.formats import FORMATS, open_problem
from assay.formats.documents import parse_versioned_json, validate
from assay.formats.reading import InputFile
from assay.formats.sources import is_present, read_source
from assay.formats.suites import read_suite, suite_for
from assay.judging.job import Job
from assay.judging.options import Options
from assay.mutation.cases import RESERVED_NAMES
from assay.mutation.generation.generate import MutantSet, chosen, generate_mutants
from assay.mutation.generation.mutant import Change, Edit, Mutant, files_of
from assay.problem import Record, Source
from assay.suite import Suite
from assay.text import encodable
from assay.verdict import CHECKS_VERSION

MAX_OWN_MUTANTS = 1000
_REFERENCE = "reference.py"


class _OwnMutant(Record):
    find: Annotated[str, Field(min_length=1)]
    replace: str
    description: Annotated[str, Field(max_length=400)] = ""
    file: str | None = None


class _OwnMutants(Record):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    mutants: Annotated[tuple[_OwnMutant, ...], Field(max_length=MAX_OWN_MUTANTS)]


@dataclass(frozen=True)
class AuditOptions:
    """What all problems of an audit share."""

    options: Options
    seed: str
    limit: int
    keep_sizes: bool


@dataclass(frozen=True)
class AuditFiles:
    problem: Path
    candidate: Path | None = None
    mutants: Path | None = None
    suites: Sequence[Path] = ()
    right: Sequence[Path] = ()


@dataclass(frozen=True, eq=False)
class AuditTarget:
    """One problem and the kernel that is mutated."""

    files: AuditFiles
    job: Job
    generated: MutantSet
    mutants: Sequence[Mutant]
    keep_sizes: bool
    suites: dict[str, Suite] = field(default_factory=dict)
    right: dict[str, Source] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """Changes with all that a mutant's results depend on, but for the mutant."""
        job = self.job.model_dump_json(exclude={"paths", "surroundings"}, exclude_defaults=True)
        suites = {name: suite.model_dump_json() for name, suite in self.suites.items()}
        return digest(job, suites, self.keep_sizes, CHECKS_VERSION)


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def read_target(files: AuditFiles, audit_options: AuditOptions) -> AuditTarget:
    own_characters = None
    if files.candidate:
        job = Job.from_files(files.problem, files.candidate, audit_options.options, audit_options.seed)
    else:
        job, own_characters = _with_reference_as_candidate(files.problem, audit_options)
    entries = FORMATS[job.require_torch("audited").problem.format].entry_names(job.candidate)
    generated = generate_mutants(job.candidate, entries, own_characters=own_characters)
    if files.mutants:
        _add_own_mutants(generated, files.mutants)
    right = {
        encodable(str(path)): Job.from_files(files.problem, path, audit_options.options).candidate
        for path in files.right
    }
    mutants = chosen(generated.mutants, audit_options.limit)
    suites = {
        name: suite_for(path, job.problem, job.paths[0]) for name, path in _by_name(files.suites).items()
    }
    return AuditTarget(files, job, generated, mutants, audit_options.keep_sizes, suites, right)


def read_targets(
    jobs: Path, suites: Sequence[Path], audit_options: AuditOptions
) -> tuple[list[AuditTarget], list[BadJob]]:
    """`suites` are for every line."""
    base = folder_of(jobs)
    for path in (path for path in _by_name(suites).values() if not is_present(path, folder=True)):
        read_suite(path)  # or its error would be that of every line

    def parse(line: Fields) -> AuditTarget:
        def one(key: str) -> Path | None:
            return None if line.get(key) is None else base / path_in(line, key)

        def several(key: str) -> list[Path]:
            paths = value if isinstance(value := line.get(key, []), list) else [value]
            return [base / path_in({key: path}, key) for path in paths]

        problem, theirs = base / path_in(line, "problem"), several("suites")
        files = AuditFiles(problem, one("candidate"), one("mutants"), [*suites, *theirs], several("right"))
        return read_target(files, audit_options)

    targets, bad_jobs = read_lines(jobs, parse)
    first_lines: dict[str, int] = {}
    for number, target in targets.items():
        if (first := first_lines.setdefault(target.key, number)) != number:
            bad_jobs.append(BadJob.at(jobs, number, f"It has the same problem and kernel as line {first}."))
    return [targets[number] for number in first_lines.values()], sorted(
        bad_jobs, key=lambda bad: bad.line or 0
    )


def _with_reference_as_candidate(path: Path, audit_options: AuditOptions) -> tuple[Job, int]:
    given = open_problem(path)
    place = given.path and given.path.with_name(_REFERENCE)

    def with_candidate(text: str) -> Job:
        return Job.from_inputs(
            given,
            InputFile(Source(name=_REFERENCE, text=text), place),
            audit_options.options,
            audit_options.seed,
        )

    problem = with_candidate("def run(*inputs): pass\n").problem  # every reader needs some candidate
    own, glue = FORMATS[problem.format].reference_as_candidate(problem)
    return with_candidate(own + glue), len(own)


def _by_name(paths: Sequence[Path]) -> dict[str, Path]:
    suites: dict[str, Path] = {}
    for path in paths:
        name = encodable(path.resolve().name if is_present(path, folder=True) else path.stem)
        if name in suites or name in RESERVED_NAMES:
            raise UsageError(f"A suite is named after its file, and {name} is taken. Rename {path}.")
        suites[name] = path
    return suites


def _add_own_mutants(generated: MutantSet, path: Path) -> None:
    fields = parse_versioned_json(read_source(path, "file of mutants").text, str(path))
    files = files_of(generated.source)
    for number, own in enumerate(validate(_OwnMutants, fields, str(path)).mutants):
        where = f"{path}: mutants.{number}"
        if own.file is not None and own.file not in files:
            raise UsageError(f"{where}.file: the kernel's files are {', '.join(files)}.")
        pattern = r"[ \t\r]*\n".join(map(re.escape, re.split(r"[ \t\r]*\n", own.find)))
        places = [
            (name, found.span())
            for name, text in files.items()
            for found in re.finditer(pattern, text)
            if own.file in (None, name)
        ]
        if len(places) != 1:
            raise UsageError(f"{where}.find: it must occur once in the kernel, and does {len(places)} times.")
        if own.find == own.replace:
            raise UsageError(f"{where}.replace: it changes nothing.")
        name, span = places[0]
        generated.add(name, "", "host", Change("own", "own", (Edit(*span, own.replace),)), own.description)
