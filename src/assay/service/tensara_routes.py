"""The routes of Tensara's engine, so that its site can use this server in its place."""

import json
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Annotated, Literal

import anyio
from fastapi import APIRouter, Path
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict

from assay.errors import AssayError, UsageError
from assay.formats.sources import source_from_text
from assay.formats.tensara import reader
from assay.formats.tensara.native import GPUS
from assay.judging.job import Job
from assay.judging.options import Options, Procedure
from assay.remote.protocol import Label
from assay.service import intake, tensara_events
from assay.service.catalogue import Offer
from assay.service.disassembly import disassemble
from assay.service.keys import Caller
from assay.service.ledger import Entry
from assay.service.office import EVENTS, EventStream, Office, TheCaller, TheOffice
from assay.service.refusals import NotFound
from assay.service.tensara_events import Event
from assay.text import one_line

router = APIRouter(tags=["Tensara's engine"], responses=EVENTS, default_response_class=EventStream)

Gpu = Annotated[str, Path(max_length=100, description="Such as H100. It must be the server's.")]
_SUFFIXES = {"cuda": ".cu", "c": ".c", "c++": ".cpp", "mojo": ".mojo"}


class TensaraRequest(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    solution_code: str
    problem: Label
    problem_def: str
    """The text of def.py."""
    language: Literal["cuda", "python", "triton", "cute", "cutile", "pyptx", "mojo", "c", "c++"]


@dataclass(frozen=True)
class _Route:
    procedure: Procedure
    ending: tensara_events.Ending
    says_compiling: bool = True
    shows_code: bool = True
    at_start: str | None = None


_CHECKER = _Route(Procedure.UNTIMED, tensara_events.checked, at_start="CHECKING")
_BENCHMARK = _Route(
    Procedure.VERDICT, tensara_events.benchmarked, says_compiling=False, at_start="BENCHMARKING"
)
_BENCHMARK_CLI = _Route(Procedure.VERDICT, tensara_events.benchmarked_after_check, shows_code=False)
_SAMPLE = _Route(Procedure.SHOW_VALUES, tensara_events.sampled)


@router.post("/checker-{gpu}")
async def checker(gpu: Gpu, body: TensaraRequest, office: TheOffice, caller: TheCaller) -> EventStream:
    """All of the strict checks, without timing."""
    return await _serve(_CHECKER, gpu, body, office, caller)


@router.post("/benchmark-{gpu}")
async def benchmark(gpu: Gpu, body: TensaraRequest, office: TheOffice, caller: TheCaller) -> EventStream:
    """A whole strict verdict."""
    return await _serve(_BENCHMARK, gpu, body, office, caller)


@router.post("/benchmark_cli-{gpu}")
async def benchmark_cli(gpu: Gpu, body: TensaraRequest, office: TheOffice, caller: TheCaller) -> EventStream:
    """A whole strict verdict, without the machine code."""
    return await _serve(_BENCHMARK_CLI, gpu, body, office, caller)


@router.post("/sample-{gpu}")
async def sample(gpu: Gpu, body: TensaraRequest, office: TheOffice, caller: TheCaller) -> EventStream:
    """One call on the problem's sample, with its values. The problem's own check decides."""
    return await _serve(_SAMPLE, gpu, body, office, caller)


def is_served(gpu: str, devices: list[str], target: str) -> bool:
    """A server without GPUs stands in for any, so that a site can be tried out."""
    if target == "cpu":
        return gpu.upper() in (*GPUS, "CPU")
    words = set(re.split(r"[\s-]", gpu.upper()))
    return bool(devices) and all(words <= set(re.split(r"[\s-]", name.upper())) for name in devices)


async def _serve(
    route: _Route, gpu: str, body: TensaraRequest, office: Office, caller: Caller
) -> EventStream:
    intake.check_may_send_problems(caller)
    devices = office.scheduler.device_names
    if not is_served(gpu, devices, office.scheduler.target):
        raise NotFound(f"This server has no {gpu}. It judges on {', '.join(devices) or 'the CPU'}.")
    job = await run_in_threadpool(_read, route, body, office, caller)
    events = _events(route, Entry(one_line(body.problem), job), gpu.upper(), office, caller)
    return office.stream(caller, (f"data: {json.dumps(event)}\n\n" async for event in events))


def _read(route: _Route, body: TensaraRequest, office: Office, caller: Caller) -> Job:
    intake.digest(body)
    intake.check_size("The solution", body.solution_code)
    intake.check_size("The problem", body.problem_def)
    office.ledger.check_room(caller.name, 1)
    settings = Options(rules="source", workloads=["sample"]) if route is _SAMPLE else Options()
    offer = Offer.of_text(body.problem_def, settings, caller.name)
    if not reader.recognises(offer.problem.source):
        raise UsageError("problem_def is not a Tensara problem: it lacks `from problem import Problem`.")
    name = f"solution{_SUFFIXES.get(body.language, '.py')}"
    job = offer.job(source_from_text(body.solution_code, name, "solution"))
    if job.problem.format != reader.NAME:
        raise UsageError("problem_def is not a Tensara problem.")
    language = "python" if body.language == "triton" else body.language
    candidate = job.candidate.model_copy(update={"language": language})
    return job.model_copy(update={"candidate": candidate, "procedure": route.procedure})


async def _events(
    route: _Route, entry: Entry, gpu: str, office: Office, caller: Caller
) -> AsyncIterator[Event]:
    try:
        (submission,) = await run_in_threadpool(office.dispatcher.enter, caller.name, [entry])
    except AssayError as error:
        yield tensara_events.error(str(error))
        return
    try:
        if route.says_compiling:
            yield {"status": "COMPILING"}
        is_cuda = entry.job.candidate.language == "cuda"
        code = (
            await disassemble(entry.job.candidate.text, GPUS.get(gpu))
            if route.shows_code and is_cuda
            else None
        )
        for event in tensara_events.machine_code(code) if code else ():
            yield event
        if route.at_start and not (code and code.is_refused):
            yield {"status": route.at_start}
        async for _ in office.stages(submission):
            pass
        found = await run_in_threadpool(office.ledger.find, submission, None, with_verdict=True)
        for event in (
            route.ending(found.verdict) if found.verdict else [tensara_events.error("It was cancelled.")]
        ):
            yield event
    finally:  # the site never learns the id, so nobody could fetch the verdict
        with anyio.CancelScope(shield=True):
            await run_in_threadpool(office.dispatcher.cancel, submission, caller.name)
