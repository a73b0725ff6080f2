"""Turns requests into jobs. No path that a client names is ever opened."""

import hashlib
from dataclasses import replace
from pathlib import PurePosixPath

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError

from assay.errors import UsageError
from assay.formats import FORMATS
from assay.formats.sources import source_from_text
from assay.judging.job import Job
from assay.problem import Source
from assay.remote.protocol import MOST_SOURCE_BYTES, NAME, Candidate, PackedJob, RequestOptions, SubmitRequest
from assay.service.errors import Conflict, ContentTooLarge, Forbidden
from assay.service.keys import Caller
from assay.service.problems.catalogue import Catalogue
from assay.service.problems.templates import JobTemplate
from assay.service.submissions import NewSubmission
from assay.text import one_line, shortened

_SUFFIXES = (".py", ".cu", ".c", ".cc", ".cpp", ".cxx", ".json", ".s", ".S")


def digest(request: BaseModel) -> str:
    try:
        return hashlib.sha256(request.model_dump_json(exclude_defaults=True).encode()).hexdigest()
    except PydanticSerializationError:
        raise UsageError("The request holds an escape that stands for no character.") from None


def check_size(what: str, *texts: str) -> None:
    if sum(len(text.encode()) for text in texts) > MOST_SOURCE_BYTES:
        raise ContentTooLarge(f"{what} is larger than {MOST_SOURCE_BYTES >> 20} MiB.")


def check_may_send_problems(caller: Caller) -> None:
    if caller.role == "contestant":
        raise Forbidden("This key is a contestant's, so it must name a listed problem.")


def parse_submissions(request: SubmitRequest, caller: Caller, catalogue: Catalogue) -> list[NewSubmission]:
    for number, candidate in enumerate(request.candidates):
        check_size(f"Candidate {number}", candidate.text, *candidate.files.values())
    if request.problem_text is not None:
        check_may_send_problems(caller)
        check_size("The problem", request.problem_text)
        template = JobTemplate.of_text(request.problem_text, request.options.to_options(), caller.name)
        return _with_one_seed(request.candidates, template, template.job(seed=request.seed))
    if request.seed is not None or request.options != RequestOptions():
        raise UsageError("A listed problem has its own options and seeds.")
    version = catalogue.current(str(request.problem)).public
    if version.finding.is_unjudgeable:
        raise Conflict(f"{request.problem} cannot be judged, so tell the organiser. {version.finding.reason}")
    base_job = version.read()
    batch = _with_one_seed(request.candidates, version.template, base_job)
    return [replace(each, problem=request.problem, edition=version.edition) for each in batch]


def parse_packed_job(packed: PackedJob, caller: Caller, target: str) -> NewSubmission:
    """Raises UsageError for what no reader of files would have made."""
    check_may_send_problems(caller)
    problem, candidate, options = packed.problem, packed.candidate, packed.options.to_options()
    if problem.format not in FORMATS:
        raise UsageError(f"This server does not know the format {shortened(problem.format, 100)!r}.")
    if any(workload.stored for workload in problem.workloads):
        raise UsageError("Stored inputs do not travel. The server must list such a problem with --problems.")
    try:
        FORMATS[problem.format].why_unjudgeable(problem, candidate, target)
    except ValueError:
        raise UsageError("The job's details do not fit its format.") from None
    job = Job(
        problem=problem,
        candidate=candidate,
        baseline=packed.baseline,
        suite_cases=packed.suite_cases,
        options=options.model_copy(update={"baseline": "sealed"}) if packed.baseline else options,
        seed=packed.seed,
        paths=(problem.source.name, candidate.name),
        untrusted_owner=caller.name,
    )
    return NewSubmission(shortened(one_line(candidate.name), 200), job)


def _with_one_seed(candidates: list[Candidate], template: JobTemplate, base_job: Job) -> list[NewSubmission]:
    """So they share the reference's work. None of them can have been written for that seed."""
    return [template.submission(one_line(each.name), _source(each), base_job) for each in candidates]


def _source(candidate: Candidate) -> Source:
    name = one_line(candidate.file or candidate.name)
    suffix = next((suffix for suffix in _SUFFIXES if name.endswith(suffix)), ".py")
    file = name if NAME.fullmatch(name) and PurePosixPath(name).suffix == suffix else f"candidate{suffix}"
    source = source_from_text(candidate.text, file, "candidate")
    return source.model_copy(update={"companions": candidate.files})
