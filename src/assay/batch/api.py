"""`assay.run`: many verdicts, into a folder from which the run can go on."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from assay.backports import Unpack
from assay.batch.jobs_file import read_jobs_file
from assay.batch.kernelbench_folder import read_run_folder
from assay.batch.machines import check_machines, open_scheduler
from assay.batch.plan import Plan
from assay.batch.run_folder import RunFolder
from assay.batch.runner import Runner
from assay.batch.summary import RunSummary
from assay.batch.trace_sets import read_trace_set
from assay.context import RunContext
from assay.errors import UsageError
from assay.judging.coordinator.evaluate import start_servers
from assay.judging.options import Choices, Options


def run(
    jobs: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    problems: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    server: str | None = None,
    key: str | None = None,
    seed: str | None = None,
    progress: Callable[[RunSummary], None] | None = None,
    **choices: Unpack[Choices],
) -> RunSummary:
    """Judge every job that has no verdict in `out` yet. docs/run.md describes each option.

    Raises UsageError for a wrong option or unreadable `jobs`, and another AssayError if the machine cannot
    go on. A bad job raises nothing: the summary lists it.
    """
    options = Options.of(**choices)
    check_machines(workers, ray)
    if server is not None and (workers, ray) != (None, None):
        raise UsageError("A server has its own machines, so --workers and --ray do not go with --server.")
    if server is None and ray is None:
        start_servers(RunContext())
    plan = _read_plan(Path(jobs), None if problems is None else Path(problems))
    seed = None if seed is None else str(seed)
    runner = Runner(
        plan, choices, seed, Path(out), progress or (lambda _: None), is_remote=server is not None
    )
    if runner.read_jobs():
        with ExitStack() as stack:
            folder = stack.enter_context(closing(RunFolder(Path(out), plan)))
            if server is None:
                scheduler = stack.enter_context(
                    closing(open_scheduler(options.target, workers, ray, runner.warn))
                )
                runner.judge(folder, scheduler)
            else:
                from assay.remote.connection import Connection

                connection = stack.enter_context(closing(Connection(server, key, options.target)))
                connection.check_may_send_problems()
                runner.judge(folder, connection)
    return runner.summary()


def _read_plan(jobs: Path, problems: Path | None) -> Plan:
    if problems is not None:
        if jobs.is_file():
            raise UsageError(f"--problems belongs to a run folder, and {jobs} is a file.")
        return read_run_folder(jobs, problems)
    if jobs.is_dir():
        if plan := read_trace_set(jobs):
            return plan
        raise UsageError(
            f"{jobs} is a folder. If it is a KernelBench run, name its problems with --problems."
        )
    return read_jobs_file(jobs)
