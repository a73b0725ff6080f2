"""Turns requests into jobs. No path that a client names is ever opened."""

import hashlib
from pathlib import PurePosixPath

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError

from assay.errors import UsageError
from assay.formats import FORMATS
from assay.formats.sources import source_from_text
from assay.judging.coordinator.verdicts import unreadable_candidate_verdict
from assay.judging.job import Job
from assay.judging.protocol.seeds import new_seed_text
from assay.remote.protocol import MOST_SOURCE_BYTES, NAME, Candidate, PackedJob, RequestOptions, SubmitRequest
from assay.service.catalogue import Catalogue, JobTemplate, problem_version
from assay.service.errors import ContentTooLarge, Forbidden
from assay.service.keys import Caller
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
    elif request.seed is not None or request.options != RequestOptions():
        raise UsageError("A listed problem has its own options and seeds.")
    else:
        template = catalogue.template(str(request.problem))
    # The candidates share a seed, and so the reference's work. None of them can have been written for it.
    base_job = template.job(seed=new_seed_text() if request.seed is None else request.seed)
    listed_as = (request.problem, problem_version(base_job)) if request.problem else (None, None)
    return [_parse_candidate(candidate, template, base_job, *listed_as) for candidate in request.candidates]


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


def _parse_candidate(
    candidate: Candidate, template: JobTemplate, base_job: Job, problem: str | None, version: str | None
) -> NewSubmission:
    name = one_line(candidate.name)
    suffix = next((suffix for suffix in _SUFFIXES if name.endswith(suffix)), ".py")
    file = name if NAME.fullmatch(name) and PurePosixPath(name).suffix == suffix else f"candidate{suffix}"
    source = source_from_text(candidate.text, file, "candidate")
    source = source.model_copy(update={"companions": candidate.files})
    try:
        return NewSubmission(name, template.job(source, base_job.seed), problem, version)
    except UsageError as error:
        verdict = unreadable_candidate_verdict(source.text, str(error), base_job.options, base_job.hashes())
        return NewSubmission(
            name, base_job.model_copy(update={"candidate": source}), problem, version, verdict
        )
