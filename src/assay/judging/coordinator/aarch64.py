"""The coordinator's side: starts a referee, and waits for its finding."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from assay.errors import MachineError
from assay.judging.coordinator.case import Result
from assay.judging.coordinator.retry import Ruling
from assay.judging.fork_server import fork_server
from assay.judging.job import Job
from assay.judging.protocol import codec
from assay.judging.protocol.aarch64 import REPORT, Brief, Finding
from assay.judging.protocol.orders import Outcome
from assay.judging.protocol.seeds import secret_from
from assay.sandbox import commands
from assay.sandbox.channel import Channel, ChannelError, wait_for_any
from assay.targets.aarch64.cores import core_named
from assay.targets.aarch64.tools import Tools
from assay.targets.lease import Lease, Poll
from assay.verdict import MACHINE_FAILURE, Status

_TICK_S = 0.2
_TRIES = 3


def rule_on(job: Job, cache_dir: Path, progress: Callable[[str], None], tick: Poll) -> Ruling:
    settings = job.options
    try:
        brief = Brief(
            problem=job.problem.source,
            candidate=job.candidate,
            cpu=core_named(settings.cpu).name,
            tools=Tools.find(),
            cache_dir=str(cache_dir),
            secret=secret_from(job.seed),
            timeout_s=settings.timeout,
            rtol=settings.rtol,
            atol=settings.atol,
        )
    except MachineError as error:
        finding = _failure(str(error))
    else:
        finding = summon(brief, progress, tick)
    warnings = [MACHINE_FAILURE] if finding.outcome.machine_failed else []
    return Ruling(Result(finding.outcome, finding.layers), [], 0.0, warnings, 1, {})


def summon(
    brief: Brief, progress: Callable[[str], None] = lambda _: None, tick: Poll = lambda: None
) -> Finding:
    for _ in range(_TRIES):
        try:
            # Its own result does not depend on the load, but a verdict that is timed on this CPU does.
            with closing(Lease.open("cpu")) as lease:
                lease.share(tick)
                finding = _attempt(brief, progress, tick)
        except (MachineError, OSError) as error:
            finding = _failure(str(error))
        if not finding.outcome.machine_failed:
            break
    return finding


def _attempt(brief: Brief, progress: Callable[[str], None], tick: Poll) -> Finding:
    (ours, theirs), sandboxes = Channel.pair(), commands.lend_server()
    with closing(theirs):
        entry, descriptors = "assay.judging.aarch64.main:serve", [theirs.fileno(), sandboxes]
        referee = fork_server(Path(brief.cache_dir)).spawn(entry, descriptors, policy=None)
        os.close(sandboxes)
    try:
        referee.wait_until_started()
        codec.send(ours, brief)
        while True:  # each of its steps has a limit
            tick()
            if wait_for_any([ours], time.monotonic() + _TICK_S):
                if isinstance(report := codec.receive(ours, REPORT), Finding):
                    return report
                progress(report.text)
    except ChannelError:
        return _failure("The referee failed.", referee.end(grace_s=2.0).log)
    finally:
        referee.end()
        ours.close()


def _failure(reason: str, detail: str = "") -> Finding:
    return Finding(
        outcome=Outcome(status=Status.UNJUDGEABLE, reason=reason, detail=detail, machine_failed=True)
    )
