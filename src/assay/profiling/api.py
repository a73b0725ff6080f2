"""`assay.profile`: one checked call, and then the candidate by itself under the profilers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Literal

from pydantic import ValidationError

from assay.building.architectures import arch_flags
from assay.building.builder import Built
from assay.building.request import BuildRequest
from assay.context import Progress, RunContext
from assay.errors import MachineError
from assay.judging.coordinator.build_service import BUILD_TIMEOUT_S, builder_for
from assay.judging.coordinator.devices import Devices
from assay.judging.coordinator.evaluate import evaluate, start_servers
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.under_tool import StandaloneRun, cuda_tool
from assay.judging.job import FilePath, Job
from assay.judging.options import Options, Procedure
from assay.problem import Precision
from assay.profiling.counters import read_counters
from assay.profiling.record import Measured, Profile
from assay.sandbox.processes import python_command
from assay.targets.lease import SLOTS
from assay.verdict import Note, Status

WARM_CALLS = 3
_RESULT = "profile.json"
_RUNS = (Status.ACCEPTED, Status.WRONG_ANSWER)


def profile(
    problem: FilePath,
    candidate: FilePath,
    *,
    target: Literal["auto", "cpu", "cuda"] = "auto",
    precision: Precision | None = None,
    constants: Mapping[str, object] | None = None,
    workload: str | None = None,
    counters: bool = True,
    ptx: bool = False,
    sass: bool = False,
    timeout: float | None = None,
    include: Sequence[FilePath] = (),
    env: Sequence[str] | Mapping[str, str] = (),
    seed: str | None = None,
    progress: Progress | None = None,
) -> Profile:
    """Say where one call's time goes. docs/profile.md describes each option.

    Raises UsageError for a wrong option or an unreadable file.
    """
    chosen = [workload] if workload else []
    options = Options.of(
        target=target,
        precision=precision,
        constants=constants,
        workloads=chosen,
        timeout=timeout,
        include=include,
        env=env,
    )
    job = Job.from_files(problem, candidate, options, seed)
    return profile_job(job, RunContext.reporting_to(progress), counters=counters, ptx=ptx, sass=sass)


def profile_job(
    job: Job, context: RunContext, *, counters: bool, ptx: bool = False, sass: bool = False
) -> Profile:
    with _checked_once(job.require_torch("profiled"), context) as (outline, standalone):
        if outline.status not in _RUNS:
            return outline
        standalone.context.progress("Measuring the device's peaks, and then the candidate")
        found = _measured(outline, standalone, ptx=ptx, sass=sass)
        if not (counters and found.kernels and standalone.gpu):
            return found
        try:
            values = read_counters(standalone, warm_calls=WARM_CALLS, calls=1)
        except MachineError as error:
            return _warned(found, "no-counters", str(error))
        return found.model_copy(update={"counters": values})


def counters_of(job: Job, *, warm_calls: int, calls: int, progress: Progress) -> Profile:
    """Raises MachineError where Nsight Compute gives none."""
    with _checked_once(job, RunContext.reporting_to(progress)) as (outline, standalone):
        if outline.status not in _RUNS:
            return outline
        values = read_counters(standalone, warm_calls=warm_calls, calls=calls)
        return outline.model_copy(update={"counters": values})


@contextmanager
def _checked_once(job: Job, context: RunContext) -> Iterator[tuple[Profile, StandaloneRun]]:
    """Gives the result of one checked call, and the means to run more with the device to themselves."""
    start_servers(context)
    devices = Devices.choose(job.options.target)
    with closing(Executor(devices.first_gpu)) as executor:
        found = evaluate(
            job.model_copy(update={"procedure": Procedure.SINGLE_CALL}), executor, devices, context
        )
        outline = Profile(
            **found.outcome.model_dump(include={"status", "reason", "detail"}),
            machine=found.observations.machine,
            workload=next((each.id for each in found.observations.workloads), ""),
        )
        executor.lease.enter(SLOTS, context.check_cancelled)
        spec = job.spec(devices.target)
        yield outline, StandaloneRun(spec, outline.workload, found.made, executor.gpu, context)


def _measured(outline: Profile, standalone: StandaloneRun, *, ptx: bool, sass: bool) -> Profile:
    cuobjdump = cuda_tool("cuobjdump") if standalone.gpu else None
    if ptx:
        builds = {each: _with_ptx(standalone, each) or built for each, built in standalone.builds.items()}
        standalone = replace(standalone, builds=builds)
    arguments = f"{_RESULT!r}, {cuobjdump!r}, ptx={ptx}, sass={sass}"
    call = f"from assay.profiling.sandbox_main import measure; measure({arguments})"
    result = standalone.run([python_command(call)], outputs=[_RESULT])
    try:
        measured = Measured.model_validate_json(result.outputs.get(_RESULT, b""))
    except ValidationError:
        status = Status.TIMEOUT if result.timed_out else Status.RUNTIME_ERROR
        return outline.model_copy(
            update={"status": status, "reason": "It fails under the profiler.", "detail": result.log}
        )
    found = outline.model_copy(update=dict(measured))
    if standalone.gpu and not cuobjdump:
        return _warned(found, "no-cuobjdump", "Spills, PTX and SASS need cuobjdump, of the CUDA toolkit.")
    if (ptx and not found.ptx) or (sass and not found.sass):
        return _warned(found, "no-listing", "The candidate has no device code of its own in that form.")
    return found


def _with_ptx(standalone: StandaloneRun, request: BuildRequest) -> Built | None:
    """Some formats build machine code alone."""
    architecture = standalone.gpu.architecture if standalone.gpu else None
    flags = arch_flags(architecture, request.arch_list, request.cuda_cflags)
    if not (request.with_cuda and len(flags) == 1):
        return None
    both = dict.fromkeys((flags[0], flags[0].replace("code=sm", "code=compute")))
    wider = request.model_copy(update={"cuda_cflags": (*request.cuda_cflags, *both)})
    return builder_for(standalone.context.cache_dir, architecture).build(wider, timeout_s=BUILD_TIMEOUT_S)


def _warned(found: Profile, identifier: str, message: str) -> Profile:
    return found.model_copy(update={"warnings": (*found.warnings, Note(id=identifier, message=message))})
