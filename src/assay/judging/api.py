"""`assay.judge`: one verdict, by processes of its own."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Literal

from assay.building.toolchain import Toolchain
from assay.errors import UsageError
from assay.formats.flashinfer_trace import traces
from assay.judging.coordinator.devices import Devices
from assay.judging.coordinator.evaluate import judge_in, start_servers
from assay.judging.coordinator.executor import Executor
from assay.judging.job import Job
from assay.judging.options import DEFAULT_TIME_BUDGET_S, Options
from assay.problem import Precision
from assay.targets import EMULATED, TARGETS
from assay.verdict import Rules, Verdict


def judge(
    problem: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    *,
    target: Literal["auto", "cpu", "cuda", "aarch64"] = "auto",
    cpu: str | None = None,
    rules: Rules = "strict",
    precision: Precision = "fp32",
    constants: Mapping[str, object] | None = None,
    workloads: Sequence[str] = (),
    baseline: str | os.PathLike[str] = "eager",
    backward: bool = False,
    allow: Sequence[Literal["tf32"]] = (),
    rtol: float | None = None,
    atol: float | None = None,
    require_own_kernels: float | None = None,
    sanitize: bool = False,
    suite: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    time_budget: float = DEFAULT_TIME_BUDGET_S,
    seed: str | None = None,
    trace: str | os.PathLike[str] | None = None,
    progress: Callable[[str], None] | None = None,
) -> Verdict:
    """Judge the candidate file against the problem file. docs/judge.md describes each option.

    Raises UsageError for a wrong option or an unreadable file. Every other failure is a verdict.
    """
    settings = Options.of(
        target=target,
        cpu=cpu,
        rules=rules,
        precision=precision,
        constants=constants,
        workloads=workloads,
        baseline=baseline,
        backward=backward,
        allow=allow,
        rtol=rtol,
        atol=atol,
        require_own_kernels=require_own_kernels,
        sanitize=sanitize,
        suite=suite,
        timeout=timeout,
        time_budget=time_budget,
    )
    job = Job.from_files(problem, candidate, settings, seed)
    if job.is_c_function and target in TARGETS:
        raise UsageError(f"A C problem is judged on the {EMULATED} target, not on {target}.")
    if cpu is not None and not job.is_c_function:
        raise UsageError(f"--cpu names the core that the {EMULATED} target models, so it needs a C problem.")
    return traces.traced(
        trace, job.problem, job.candidate, lambda: judge_job(job, progress or (lambda _: None))
    )


def judge_job(job: Job, progress: Callable[[str], None] = lambda _: None) -> Verdict:
    start = time.monotonic()
    cache_dir = start_servers()
    devices = Devices.choose(EMULATED if job.is_c_function else job.options.target, Toolchain.discover())
    with closing(Executor(devices.first_gpu, cache_dir)) as seat:
        return judge_in(seat, job, devices, progress, start=start)
