"""`assay.judge`: one verdict, by processes of its own."""

from contextlib import closing

from assay.backports import Unpack
from assay.context import Progress, RunContext
from assay.errors import UsageError
from assay.formats.flashinfer_trace import traces
from assay.judging.coordinator.devices import Devices
from assay.judging.coordinator.evaluate import reach_verdict, start_servers
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.prebuild import dry_run_alongside
from assay.judging.job import FilePath, Job
from assay.judging.options import Choices, Options
from assay.targets import EMULATED, TARGETS
from assay.verdict import Verdict


def judge(
    problem: FilePath,
    candidate: FilePath,
    *,
    seed: str | None = None,
    trace: FilePath | None = None,
    progress: Progress | None = None,
    **choices: Unpack[Choices],
) -> Verdict:
    """Judge the candidate file against the problem file. docs/judge.md describes each option.

    Raises UsageError for a wrong option or an unreadable file. Every other failure is a verdict.
    """
    options = Options.of(**choices)
    job = Job.from_files(problem, candidate, options, seed)
    if job.is_c_function and options.target in TARGETS:
        raise UsageError(f"A C problem is judged on the {EMULATED} target, not on {options.target}.")
    if options.cpu is not None and not job.is_c_function:
        raise UsageError(f"--cpu names the core that the {EMULATED} target models, so it needs a C problem.")
    return traces.traced(trace, job.problem, job.candidate, lambda: judge_job(job, progress))


def judge_job(job: Job, progress: Progress | None = None) -> Verdict:
    context = RunContext.reporting_to(progress)
    start_servers(context)
    devices = Devices.choose(EMULATED if job.is_c_function else job.options.target)
    with closing(Executor(devices.first_gpu)) as executor, dry_run_alongside(job, devices, context) as link:
        return reach_verdict(job, executor, devices, context, link=link)
