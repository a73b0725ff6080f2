"""The tools. Each is a blocking function of a session, which `_in_thread` runs off the event loop."""

import asyncio
import importlib.metadata
import itertools
import signal
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import CancelledError
from contextlib import asynccontextmanager, closing, suppress
from typing import Annotated, Any

import anyio.to_thread
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field, JsonValue

from assay.cli.mcp import answers
from assay.cli.mcp.session import Session, read_entrants, read_job
from assay.cli.streams import stdout_failure
from assay.comparing import procedure
from assay.context import Cancelled, RunContext
from assay.errors import AssayError
from assay.judging.scheduler import JobHandle
from assay.problem import Allowed, Precision
from assay.profiling.api import profile_job
from assay.text import printable

_INSTRUCTIONS = (
    "Assay checks a GPU or CPU kernel against a problem's reference, and times it. Call judge after each "
    "edit, and trust its speed-up over timings of your own. Call compare to learn whether an edit helped, "
    "and profile when a right kernel is slow."
)
# A profile makes one checked call, and measures no baseline.
_ONE_CALL = {"rules": "strict", "baseline": "eager", "backward": False, "sanitize": False, "suite": ""}

# Optional text is "" and not None, or the SDK would parse a text that looks like JSON.
Problem = Annotated[str, Field(description="Path of the problem: the reference and its inputs.")]
Candidate = Annotated[str, Field(description="Path of the kernel's file or folder.")]
Source = Annotated[str, Field(description="The kernel's text, in place of `candidate`.")]
Constants = Annotated[
    dict[str, JsonValue] | None, Field(description="New values for the problem's constants, such as sizes.")
]
Workloads = Annotated[list[str] | None, Field(description="Only the workloads whose id matches a glob.")]
CastTo = Annotated[Precision | None, Field(description="Casts the problem's float inputs and weights.")]
Allow = Annotated[
    list[Allowed] | None, Field(description="Accepts this arithmetic, as --allow does. Ask the user first.")
]
Timeout = Annotated[float | None, Field(description="Limit on the kernel's run time, in seconds.")]
TimeBudget = Annotated[float | None, Field(description="Seconds for narrowing the speed-up's interval.")]
Seed = Annotated[str, Field(description="An earlier verdict's seed gives its inputs again.")]


class _Server(MCPServer[None]):
    async def call_tool(self, name: str, arguments: dict[str, Any], *more: Any, **named: Any) -> Any:
        """The SDK drops an unknown argument, and the agent would believe that it had taken effect."""
        for tool in await self.list_tools():
            known = tool.input_schema["properties"]
            if tool.name == name and (unknown := sorted(arguments.keys() - known)):
                raise ToolError(
                    f"{name} has no argument {unknown[0]}. It takes {', '.join(known)}. "
                    "Other options are set by whoever starts `assay mcp`."
                )
        return await super().call_tool(name, arguments, *more, **named)


def serve(session: Session) -> None:
    """Until the client closes stdin. Meanwhile the SDK sends all other output to stderr."""

    @asynccontextmanager
    async def warming_up(_: object) -> AsyncIterator[None]:
        def start() -> None:
            with suppress(AssayError):  # the first call meets it again, and tells the agent
                session.scheduler()

        threading.Thread(target=start, name="assay", daemon=True).start()
        yield

    version = importlib.metadata.version("kernel-assay")
    server = _Server(
        "assay", instructions=_INSTRUCTIONS, version=version, lifespan=warming_up, log_level="WARNING"
    )
    tools = _Tools(session)
    for tool in (tools.judge, tools.compare, tools.profile):
        server.add_tool(tool, annotations=ToolAnnotations(read_only_hint=True), structured_output=False)
    # The SDK's read of stdin cannot be interrupted. Assay's processes end when this one does.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with closing(session):
        _run_on_stdio(server)


def _run_on_stdio(server: _Server) -> None:
    """The SDK writes to its own copy of stdout, from a group of tasks."""
    try:
        server.run("stdio")
    except Exception as error:
        cause = error
        while members := getattr(cause, "exceptions", None):
            cause = members[0]
        if isinstance(cause, OSError):
            raise stdout_failure(cause) from None
        raise


class _Tools:
    """The agent reads each method's signature and docstring."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def judge(
        self,
        context: Context,
        problem: Problem,
        candidate: Candidate = "",
        source: Source = "",
        constants: Constants = None,
        workloads: Workloads = None,
        precision: CastTo = None,
        allow: Allow = None,
        baseline: Annotated[str, Field(description="eager, compile, or a path as for --baseline.")] = "",
        backward: Annotated[bool | None, Field(description="Checks and times gradients too.")] = None,
        sanitize: Annotated[bool | None, Field(description="Runs compute-sanitizer too.")] = None,
        timeout: Timeout = None,
        time_budget: TimeBudget = None,
        seed: Seed = "",
    ) -> str:
        """Is a kernel right, and how much faster? Gives the evidence, or the speed-up and what limits it."""

        def work(handle: JobHandle) -> str:
            options = self._session.options(
                constants=constants,
                workloads=workloads,
                precision=precision,
                allow=allow,
                baseline=baseline or None,
                backward=backward,
                sanitize=sanitize,
                timeout=timeout,
                time_budget=time_budget,
            )
            job = read_job(problem, candidate, source, options, seed)
            return answers.of_verdict(self._session.scheduler().submit(job, handle=handle).result())

        return await _in_thread(work, context)

    async def compare(
        self,
        context: Context,
        problem: Problem,
        candidates: Annotated[list[str], Field(description="Paths. Each is held against the first.")],
        sweep: Annotated[
            dict[str, list[JsonValue]] | None, Field(description="Values to try for the kernel's constants.")
        ] = None,
        constants: Constants = None,
        workloads: Workloads = None,
        precision: CastTo = None,
        allow: Allow = None,
        timeout: Timeout = None,
        time_budget: TimeBudget = None,
    ) -> str:
        """Did an edit help? Says of each kernel: faster than the first, slower, the same, or unclear."""

        def work(handle: JobHandle) -> str:
            options = self._session.options(
                constants=constants,
                workloads=workloads,
                precision=precision,
                allow=allow,
                timeout=timeout,
                time_budget=time_budget,
            )
            entrants = read_entrants(problem, candidates, sweep or {}, options)
            return answers.of_comparison(procedure.run(entrants, self._session.scheduler(), handle))

        return await _in_thread(work, context)

    async def profile(
        self,
        context: Context,
        problem: Problem,
        candidate: Candidate = "",
        source: Source = "",
        constants: Constants = None,
        workload: Annotated[str, Field(description="The workload's id. Default: the largest.")] = "",
        precision: CastTo = None,
        allow: Allow = None,
        counters: Annotated[bool, Field(description="Reads Nsight Compute's counters too.")] = False,
        timeout: Timeout = None,
    ) -> str:
        """Why is a kernel slow? Gives each launch's time, registers, spills and occupancy, and the roof."""

        def work(handle: JobHandle) -> str:
            options = self._session.options(
                **_ONE_CALL,
                constants=constants,
                workloads=[workload] if workload else None,
                precision=precision,
                allow=allow,
                timeout=timeout,
            )
            job = read_job(problem, candidate, source, options)
            run = RunContext(handle.progress).until(handle.cancelled)
            return answers.of_profile(profile_job(job, run, counters=counters))

        return await _in_thread(work, context)


async def _in_thread(work: Callable[[JobHandle], str], context: Context) -> str:
    """Passes its progress to the client. A call that the client cancels or leaves sets `cancelled`."""
    loop, stages = asyncio.get_running_loop(), asyncio.Queue[str]()

    def note(stage: str) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(stages.put_nowait, stage)

    async def report() -> None:
        for number in itertools.count(1):
            await context.report_progress(number, message=printable(await stages.get()))

    def run() -> str:
        try:
            return work(handle)
        except AssayError as error:
            raise ToolError(printable(str(error))) from None
        except (Cancelled, CancelledError):
            raise ToolError("The call was cancelled.") from None

    handle, reporter = JobHandle(progress=note), asyncio.create_task(report())
    try:
        return await anyio.to_thread.run_sync(run, abandon_on_cancel=True)  # type: ignore[arg-type]
    finally:
        handle.cancelled.set()
        reporter.cancel()
