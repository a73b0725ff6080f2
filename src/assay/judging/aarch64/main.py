"""This target's referee: a process for one brief."""

from pathlib import Path

import torch

from assay.errors import MachineError, ProblemError, UsageError
from assay.judging.aarch64.compiler_baseline import field_of
from assay.judging.aarch64.procedure import Hearing
from assay.judging.aarch64.toolchain import Workshop
from assay.judging.protocol import codec
from assay.judging.protocol.aarch64 import BRIEF, Brief, Finding
from assay.judging.protocol.orders import Outcome, Progress
from assay.sandbox import commands
from assay.sandbox.channel import Channel
from assay.targets.aarch64.cores import core_named
from assay.verdict import Status


def serve(coordinator_descriptor: int, sandboxes_descriptor: int) -> None:
    torch.set_num_threads(1)
    commands.borrow_server(sandboxes_descriptor)
    coordinator = Channel(coordinator_descriptor)
    try:
        finding = _hear(codec.receive(coordinator, BRIEF), coordinator)
    except (MachineError, ProblemError, UsageError) as error:
        failed = isinstance(error, MachineError)
        finding = Finding(
            outcome=Outcome(status=Status.UNJUDGEABLE, reason=str(error), machine_failed=failed)
        )
    codec.send(coordinator, finding)


def _hear(brief: Brief, coordinator: Channel) -> Finding:
    workshop = Workshop(brief.tools, core_named(brief.cpu), Path(brief.cache_dir))
    if brief.candidate is None:
        baseline = field_of(workshop, brief.problem).baseline
        return Finding(outcome=Outcome(status=Status.ACCEPTED), baseline=baseline)
    hearing = Hearing(
        brief, brief.candidate, workshop, lambda text: codec.send(coordinator, Progress(text=text))
    )
    return hearing.conduct()
