"""This target's referee: a process for one brief."""

from pathlib import Path

import torch

from assay.errors import MachineError, ProblemError, UsageError
from assay.judging import wire
from assay.judging.emulated.briefs import BRIEF, Brief, Finding
from assay.judging.emulated.compilers import field_of
from assay.judging.emulated.procedure import Hearing
from assay.judging.emulated.workshop import Workshop
from assay.judging.orders import Outcome, Progress
from assay.sandbox import commands
from assay.sandbox.channel import Channel
from assay.targets.aarch64.cores import core_named
from assay.verdict import Status


def serve(coordinator_descriptor: int, sandboxes_descriptor: int) -> None:
    torch.set_num_threads(1)
    commands.borrow_server(sandboxes_descriptor)
    coordinator = Channel(coordinator_descriptor)
    try:
        finding = _hear(wire.receive(coordinator, BRIEF), coordinator)
    except (MachineError, ProblemError, UsageError) as error:
        failed = isinstance(error, MachineError)
        finding = Finding(
            outcome=Outcome(status=Status.UNJUDGEABLE, reason=str(error), machine_failed=failed)
        )
    wire.send(coordinator, finding)


def _hear(brief: Brief, coordinator: Channel) -> Finding:
    workshop = Workshop(brief.tools, core_named(brief.cpu), Path(brief.cache_dir))
    if brief.candidate is None:
        baseline = field_of(workshop, brief.problem).baseline
        return Finding(outcome=Outcome(status=Status.ACCEPTED), baseline=baseline)
    hearing = Hearing(
        brief, brief.candidate, workshop, lambda text: wire.send(coordinator, Progress(text=text))
    )
    return hearing.conduct()
