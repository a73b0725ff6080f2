"""The coordinator's side of the aarch64 target: starts a referee, and waits for its report."""

import os
import time
from contextlib import closing
from dataclasses import replace

from assay.compiler_baseline import Baseline
from assay.context import RunContext
from assay.errors import MachineError
from assay.judging.coordinator.attempt import EXIT_GRACE_S, POLL_S, Evaluation
from assay.judging.coordinator.retry import RetryPolicy
from assay.judging.fork_server import fork_server
from assay.judging.job import Job
from assay.judging.options import Options, Procedure
from assay.judging.protocol import codec
from assay.judging.protocol.aarch64 import AARCH64_MESSAGE, Aarch64Report, Aarch64Request
from assay.judging.protocol.seeds import secret_from
from assay.problem import Source
from assay.sandbox import commands
from assay.sandbox.channel import Channel, ChannelError, wait_for_any
from assay.targets.aarch64.tools import Tools
from assay.targets.lease import Lease
from assay.verdict import OwnKernels, Status


def evaluate(job: Job, context: RunContext) -> Evaluation:
    try:
        tools = Tools.find()
    except MachineError as error:
        return Evaluation.unjudgeable(str(error), machine_failed=True)
    request = Aarch64Request(
        problem=job.problem.source,
        candidate=job.candidate,
        options=job.options,
        secret=secret_from(job.seed),
        validates_only=job.procedure is Procedure.VALIDATION,
        tools=tools,
        cache_dir=str(context.cache_dir),
    )
    policy = RetryPolicy()
    evaluation = policy.run(lambda _: _attempt(request, context))
    assert isinstance(evaluation, Evaluation)
    if evaluation.outcome.status is Status.ACCEPTED:  # it is linked with no library
        evaluation = evaluation.observing(own_kernels=OwnKernels(needed=True, share=1.0, kernels=()))
    return replace(evaluation, attempts=policy.attempts)


def measure_compilers(problem: Source, cpu: str, tools: Tools, context: RunContext) -> Baseline | Evaluation:
    """An evaluation says why there is no baseline."""
    request = Aarch64Request(
        problem=problem, options=Options(cpu=cpu), tools=tools, cache_dir=str(context.cache_dir)
    )
    return RetryPolicy().run(lambda _: _attempt(request, context))


def _attempt(request: Aarch64Request, context: RunContext) -> Baseline | Evaluation:
    # Its own result does not depend on the load, but a verdict that is timed on this CPU does.
    with closing(Lease.open("cpu")) as lease:
        lease.share(context.check_cancelled)
        (ours, theirs), sandboxes = Channel.pair(), commands.lend_server()
        with closing(theirs):
            entry, descriptors = "assay.judging.aarch64.main:serve", [theirs.fileno(), sandboxes]
            referee = fork_server(context.cache_dir).spawn(entry, descriptors, policy=None)
            os.close(sandboxes)
        try:
            referee.wait_until_started()
            report = _exchange(ours, request, context)
        except ChannelError:
            log = referee.end(grace_s=EXIT_GRACE_S).log
            return Evaluation.unjudgeable("The referee failed.", log, machine_failed=True)
        finally:
            referee.end()
            ours.close()
    return report.baseline or Evaluation(report.outcome, report.observations, report.layers)


def _exchange(referee: Channel, request: Aarch64Request, context: RunContext) -> Aarch64Report:
    codec.send(referee, request)
    while True:  # each of its steps has a limit
        context.check_cancelled()
        if wait_for_any([referee], time.monotonic() + POLL_S):
            if isinstance(message := codec.receive(referee, AARCH64_MESSAGE), Aarch64Report):
                return message
            context.progress(message.text)
