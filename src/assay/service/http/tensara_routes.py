"""The routes of Tensara's engine, so that its site can use this server in its place."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal

import anyio
from fastapi import APIRouter, Depends, Path
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BaseModel, ConfigDict

from assay.errors import AssayError, UsageError
from assay.formats.sources import source_from_text
from assay.formats.tensara import reader
from assay.judging.job import Job
from assay.judging.options import Options, Procedure
from assay.remote.protocol import Label
from assay.service.disclosure import without_flags
from assay.service.errors import NotFound
from assay.service.http import parsing
from assay.service.http import tensara_events as events
from assay.service.http.disassembly import disassemble
from assay.service.http.openapi import errors
from assay.service.http.state import AppState, CallerDep, StateDep
from assay.service.http.tensara_events import Event
from assay.service.keys import Caller
from assay.service.problems.templates import JobTemplate
from assay.service.submissions import NewSubmission
from assay.text import one_line
from assay.verdict import Verdict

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
    description: str
    procedure: Procedure
    final_events: Callable[[Verdict], Iterator[Event]]
    says_compiling: bool = True
    shows_code: bool = True
    start_status: str | None = None


_ROUTES = {
    "checker": _Route(
        "All of the strict checks, without timing.",
        Procedure.UNTIMED,
        events.checked,
        start_status="CHECKING",
    ),
    "benchmark": _Route(
        "A whole strict verdict.",
        Procedure.VERDICT,
        events.benchmarked,
        says_compiling=False,
        start_status="BENCHMARKING",
    ),
    "benchmark_cli": _Route(
        "A whole strict verdict, without the machine code.",
        Procedure.VERDICT,
        events.benchmarked_after_check,
        shows_code=False,
    ),
    "sample": _Route(
        "One call on the problem's sample, with its values. The problem's own check decides.",
        Procedure.SHOW_VALUES,
        events.sampled,
    ),
}


def make_router() -> APIRouter:
    router = APIRouter(
        tags=["Tensara's engine"],
        responses=errors(400, 403, 404, 413, 422),
        default_response_class=EventSourceResponse,
    )
    for name, route in _ROUTES.items():
        router.post(f"/{name}-{{gpu}}", name=name, description=route.description)(_endpoint(route))
    return router


def is_served(gpu: str, devices: list[str], target: str) -> bool:
    """A server without GPUs stands in for any, so that a site can be tried out."""
    if target == "cpu":
        return gpu.upper() in (*reader.GPUS, "CPU")
    words = set(re.split(r"[\s-]", gpu.upper()))
    return bool(devices) and all(words <= set(re.split(r"[\s-]", name.upper())) for name in devices)


def _endpoint(route: _Route) -> Callable[..., AsyncIterator[ServerSentEvent]]:
    async def open_stream(
        gpu: Gpu, body: TensaraRequest, state: StateDep, caller: CallerDep
    ) -> AsyncIterator[AsyncIterator[Event]]:
        """A dependency, because an error cannot set the status once the stream has begun."""
        parsing.check_may_send_problems(caller)
        devices = state.scheduler.device_names
        if not is_served(gpu, devices, state.scheduler.target):
            raise NotFound(f"This server has no {gpu}. It judges on {', '.join(devices) or 'the CPU'}.")
        job = await run_in_threadpool(_parse, route, body, state, caller)
        with state.counting_stream(caller):
            yield _judge(route, NewSubmission(one_line(body.problem), job), gpu.upper(), state, caller)

    async def endpoint(
        stream: Annotated[AsyncIterator[Event], Depends(open_stream)],
    ) -> AsyncIterator[ServerSentEvent]:
        async for event in stream:
            yield ServerSentEvent(data=event)

    return endpoint


def _parse(route: _Route, body: TensaraRequest, state: AppState, caller: Caller) -> Job:
    parsing.digest(body)
    parsing.check_size("The solution", body.solution_code)
    parsing.check_size("The problem", body.problem_def)
    state.submissions.check_capacity(caller.name, 1)
    is_sample = route.procedure is Procedure.SHOW_VALUES
    options = Options(rules="source", workloads=["sample"]) if is_sample else Options()
    template = JobTemplate.of_text(body.problem_def, options, caller.name)
    if not reader.recognises(template.problem.source):
        raise UsageError("problem_def is not a Tensara problem: it lacks `from problem import Problem`.")
    name = f"solution{_SUFFIXES.get(body.language, '.py')}"
    job = template.job(source_from_text(body.solution_code, name, "solution"))
    if job.problem.format != reader.NAME:
        raise UsageError("problem_def is not a Tensara problem.")
    language = "python" if body.language == "triton" else body.language
    candidate = job.candidate.model_copy(update={"language": language})
    return job.model_copy(update={"candidate": candidate, "procedure": route.procedure})


async def _judge(
    route: _Route, new: NewSubmission, gpu: str, state: AppState, caller: Caller
) -> AsyncIterator[Event]:
    try:
        (submission,) = await run_in_threadpool(state.dispatcher.submit, caller.name, [new])
    except AssayError as error:
        yield events.error(str(error))
        return
    try:
        if route.says_compiling:
            yield {"status": "COMPILING"}
        code = None
        if route.shows_code and new.job.candidate.language == "cuda":
            code = await disassemble(new.job.candidate.text, reader.GPUS.get(gpu))
            for event in events.machine_code(code):
                yield event
        if route.start_status and not (code and code.does_not_compile):
            yield {"status": route.start_status}
        async for _ in state.dispatcher.progress.subscribe(submission):
            pass
        verdict = (await run_in_threadpool(state.history.open, submission, caller)).verdict
        # Its users can set no option either.
        for event in (
            route.final_events(without_flags(verdict)) if verdict else [events.error("It was cancelled.")]
        ):
            yield event
    except AssayError as error:
        yield events.error(str(error))
    finally:  # the site never learns the id, so nobody could fetch the verdict
        with anyio.CancelScope(shield=True), suppress(AssayError):
            await run_in_threadpool(state.dispatcher.cancel, submission)
