"""`assay.profile`: one checked call, and then the candidate by itself under the profilers."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Literal

from pydantic import ValidationError

from assay.building.architectures import arch_flags
from assay.building.builder import Built
from assay.building.request import BuildRequest
from assay.building.toolchain import Toolchain
from assay.errors import MachineError
from assay.judging.coordinator.build_service import BUILD_TIMEOUT_S, Prebuilt, builder_for
from assay.judging.coordinator.case import Case
from assay.judging.coordinator.devices import Devices
from assay.judging.coordinator.evaluate import case_of, rule_in, start_servers
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.under_tool import cuda_tool, run_alone
from assay.judging.job import Job
from assay.judging.options import Options, Procedure
from assay.problem import Precision
from assay.profiling.counters import read_counters
from assay.profiling.record import Measured, Profile
from assay.sandbox.processes import python_command
from assay.targets.lease import SLOTS
from assay.verdict import Note, Status

WARM_CALLS = 3
_RESULT = "profile.json"

Progress = Callable[[str], None]


@dataclass(frozen=True)
class _Subject:
    outline: Profile
    case: Case
    builds: Prebuilt

    @property
    def runs(self) -> bool:
        return self.outline.status in (Status.ACCEPTED, Status.WRONG_ANSWER)


def profile(
    problem: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    *,
    target: Literal["auto", "cpu", "cuda"] = "auto",
    precision: Precision = "fp32",
    constants: Mapping[str, object] | None = None,
    workload: str | None = None,
    counters: bool = True,
    ptx: bool = False,
    sass: bool = False,
    timeout: float | None = None,
    seed: str | None = None,
    progress: Progress | None = None,
) -> Profile:
    """Say where one call's time goes. docs/profile.md describes each option.

    Raises UsageError for a wrong option or an unreadable file.
    """
    chosen = [workload] if workload else []
    options = Options.of(
        target=target, precision=precision, constants=constants, workloads=chosen, timeout=timeout
    )
    say = progress or (lambda _: None)
    with _subject(Job.from_files(problem, candidate, options, seed).on_torch("profiled"), say) as subject:
        if not subject.runs:
            return subject.outline
        say("Measuring the device's peaks, and then the candidate")
        found = _measured(subject, ptx=ptx, sass=sass)
        if not (counters and found.kernels and subject.case.gpu):
            return found
        say("Reading counters")
        try:
            values = read_counters(
                subject.case, found.workload, subject.builds, warm_calls=WARM_CALLS, calls=1
            )
        except MachineError as error:
            return _warned(found, "no-counters", str(error))
        return found.model_copy(update={"counters": values})


def counters_of(job: Job, *, warm_calls: int, calls: int, progress: Progress) -> Profile:
    """Raises MachineError where Nsight Compute gives none."""
    with _subject(job, progress) as subject:
        if not subject.runs:
            return subject.outline
        progress("Reading counters")
        values = read_counters(
            subject.case, subject.outline.workload, subject.builds, warm_calls=warm_calls, calls=calls
        )
        return subject.outline.model_copy(update={"counters": values})


@contextmanager
def _subject(job: Job, progress: Progress) -> Iterator[_Subject]:
    """It has the device to itself."""
    cache_dir = start_servers()
    devices = Devices.choose(job.options.target, Toolchain.discover())
    with closing(Executor(devices.first_gpu, cache_dir)) as seat:
        ruling = rule_in(seat, job.model_copy(update={"procedure": Procedure.SINGLE_CALL}), devices, progress)
        outcome = ruling.result.outcome
        outline = Profile(
            **outcome.model_dump(include={"status", "reason", "detail", "machine"}),
            workload=outcome.workloads[0].id if outcome.workloads else "",
        )
        seat.lease.reserve_slots(SLOTS, seat.tick)
        yield _Subject(outline, case_of(job, devices, seat), ruling.made)


def _measured(subject: _Subject, *, ptx: bool, sass: bool) -> Profile:
    case, outline = subject.case, subject.outline
    cuobjdump = cuda_tool("cuobjdump") if case.gpu else None
    builds = (
        {request: _with_ptx(case, request) or built for request, built in subject.builds.items()}
        if ptx
        else subject.builds
    )
    arguments = f"{_RESULT!r}, {cuobjdump!r}, ptx={ptx}, sass={sass}"
    call = f"from assay.profiling.sandbox_main import measure; measure({arguments})"
    result = run_alone(case, outline.workload, builds, [python_command(call)], outputs=[_RESULT])
    try:
        measured = Measured.model_validate_json(result.outputs.get(_RESULT, b""))
    except ValidationError:
        status = Status.TIMEOUT if result.timed_out else Status.RUNTIME_ERROR
        return outline.model_copy(
            update={"status": status, "reason": "It fails under the profiler.", "detail": result.log}
        )
    found = outline.model_copy(update=dict(measured))
    if case.gpu and not cuobjdump:
        return _warned(found, "no-cuobjdump", "Spills, PTX and SASS need cuobjdump, of the CUDA toolkit.")
    if (ptx and not found.ptx) or (sass and not found.sass):
        return _warned(found, "no-listing", "The candidate has no device code of its own in that form.")
    return found


def _with_ptx(case: Case, request: BuildRequest) -> Built | None:
    """Some formats build machine code alone."""
    architecture = case.gpu.architecture if case.gpu else None
    flags = arch_flags(architecture, request.arch_list, request.cuda_cflags)
    if not (request.with_cuda and len(flags) == 1):
        return None
    both = dict.fromkeys((flags[0], flags[0].replace("code=sm", "code=compute")))
    wider = request.model_copy(update={"cuda_cflags": (*request.cuda_cflags, *both)})
    return builder_for(case.cache_dir, architecture).build(wider, timeout_s=BUILD_TIMEOUT_S)


def _warned(found: Profile, identifier: str, message: str) -> Profile:
    return found.model_copy(update={"warnings": (*found.warnings, Note(id=identifier, message=message))})
