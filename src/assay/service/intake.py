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
from assay.service.catalogue import Catalogue, Offer, edition
from assay.service.keys import Caller
from assay.service.ledger import Entry
from assay.service.refusals import Forbidden, TooLarge
from assay.text import one_line, shortened

_SUFFIXES = (".py", ".cu", ".c", ".cc", ".cpp", ".cxx", ".json", ".s", ".S")


def digest(request: BaseModel) -> str:
    try:
        return hashlib.sha256(request.model_dump_json(exclude_defaults=True).encode()).hexdigest()
    except PydanticSerializationError:
        raise UsageError("The request holds an escape that stands for no character.") from None


def check_size(what: str, *texts: str) -> None:
    if sum(len(text.encode()) for text in texts) > MOST_SOURCE_BYTES:
        raise TooLarge(f"{what} is larger than {MOST_SOURCE_BYTES >> 20} MiB.")


def check_may_send_problems(caller: Caller) -> None:
    if caller.role == "contestant":
        raise Forbidden("This key is a contestant's, so it must name a listed problem.")


def entries_of(order: SubmitRequest, caller: Caller, catalogue: Catalogue) -> list[Entry]:
    for number, candidate in enumerate(order.candidates):
        check_size(f"Candidate {number}", candidate.text, *candidate.files.values())
    if order.problem_text is not None:
        check_may_send_problems(caller)
        check_size("The problem", order.problem_text)
        offer = Offer.of_text(order.problem_text, order.options.settings(), caller.name)
    elif order.seed is not None or order.options != RequestOptions():
        raise UsageError("A listed problem has its own options and seeds.")
    else:
        offer = catalogue.offer(str(order.problem))
    # The candidates share a seed, and so the reference's work. None of them can have been written for it.
    blank = offer.job(seed=new_seed_text() if order.seed is None else order.seed)
    listing = (order.problem, edition(blank)) if order.problem else (None, None)
    return [_entry(candidate, offer, blank, *listing) for candidate in order.candidates]


def entry_of(packed: PackedJob, caller: Caller, target: str) -> Entry:
    """Raises UsageError for what no reader of files would have made."""
    check_may_send_problems(caller)
    problem, candidate, settings = packed.problem, packed.candidate, packed.options.settings()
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
        options=settings.model_copy(update={"baseline": "sealed"}) if packed.baseline else settings,
        seed=packed.seed,
        paths=(problem.source.name, candidate.name),
        untrusted_owner=caller.name,
    )
    return Entry(shortened(one_line(candidate.name), 200), job)


def _entry(candidate: Candidate, offer: Offer, blank: Job, problem: str | None, version: str | None) -> Entry:
    name = one_line(candidate.name)
    suffix = next((suffix for suffix in _SUFFIXES if name.endswith(suffix)), ".py")
    file = name if NAME.fullmatch(name) and PurePosixPath(name).suffix == suffix else f"candidate{suffix}"
    source = source_from_text(candidate.text, file, "candidate")
    source = source.model_copy(update={"companions": candidate.files})
    try:
        return Entry(name, offer.job(source, blank.seed), problem, version)
    except UsageError as error:
        verdict = unreadable_candidate_verdict(source.text, str(error), blank.options, blank.hashes())
        return Entry(name, blank.model_copy(update={"candidate": source}), problem, version, verdict)
