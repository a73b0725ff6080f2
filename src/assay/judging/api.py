"""`assay.judge`: one verdict, by processes of its own."""

from contextlib import closing

from assay.backports import Unpack
from assay.context import Progress, RunContext
from assay.errors import UsageError
from assay.formats.callables.files import CANDIDATE_FILE, PROBLEM_FILE, Code, Inputs, check_kinds, input_files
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
    problem: Code,
    candidate: Code,
    *,
    inputs: Inputs = None,
    seed: str | None = None,
    trace: FilePath | None = None,
    progress: Progress | None = None,
    **choices: Unpack[Choices],
) -> Verdict:
    """Judge the candidate against the problem. docs/judge.md describes each option.

    Each is a path or a callable. A callable reference needs `inputs`: example arguments, or a function
    that draws them. Raises UsageError for a wrong option, an unreadable file, or an object that cannot be
    sent to the sandbox. Every other failure is a verdict.
    """
    options = Options.of(**choices)
    job = job_for(problem, candidate, inputs, options, seed)
    if job.is_c_function and options.target in TARGETS:
        raise UsageError(f"A C problem is judged on the {EMULATED} target, not on {options.target}.")
    if options.cpu is not None and not job.is_c_function:
        raise UsageError(f"--cpu names the core that the {EMULATED} target models, so it needs a C problem.")
    return traces.traced(trace, job.problem, job.candidate, lambda: judge_job(job, progress))


def job_for(problem: Code, candidate: Code, inputs: Inputs, options: Options, seed: str | None) -> Job:
    if callable(problem) or callable(candidate) or inputs is not None:
        stated, (code,) = input_files(problem, [candidate], inputs)
        return Job.from_inputs(stated, code, options, seed)
    check_kinds(problem, [candidate])
    return Job.from_files(problem, candidate, options, seed)


def judge_job(job: Job, progress: Progress | None = None) -> Verdict:
    context = RunContext.reporting_to(progress)
    start_servers(context)
    devices = Devices.choose(job.target)
    with closing(Executor(devices.first_gpu)) as executor, dry_run_alongside(job, devices, context) as link:
        return with_replay(job, reach_verdict(job, executor, devices, context, link=link))


def with_replay(job: Job, verdict: Verdict) -> Verdict:
    """No command can name a callable, so such a verdict is replayed by the same call with its seed."""
    if job.paths[0] != PROBLEM_FILE and job.paths[1] != CANDIDATE_FILE:
        return verdict
    bisect = "" if PROBLEM_FILE in verdict.bisect or CANDIDATE_FILE in verdict.bisect else verdict.bisect
    return verdict.model_copy(update={"replay": f"assay.judge(..., seed={job.seed!r})", "bisect": bisect})
