"""The AArch64 referee's process, which serves one request."""

from pathlib import Path

import torch

from assay.context import Progress
from assay.errors import MachineError, ProblemError, UsageError
from assay.judging.aarch64.compiler_baseline import compiler_builds
from assay.judging.aarch64.procedure import Aarch64Procedure
from assay.judging.aarch64.toolchain import Aarch64Toolchain
from assay.judging.protocol import codec
from assay.judging.protocol.aarch64 import AARCH64_REQUEST, Aarch64Report, Aarch64Request
from assay.judging.protocol.referee import Finished, StageUpdate
from assay.sandbox import commands
from assay.sandbox.channel import Channel
from assay.targets.aarch64.cores import core_named
from assay.verdict import Status


def serve(coordinator_descriptor: int, sandboxes_descriptor: int) -> None:
    torch.set_num_threads(1)
    commands.borrow_server(sandboxes_descriptor)
    coordinator = Channel(coordinator_descriptor)
    try:
        request = codec.receive(coordinator, AARCH64_REQUEST)
        report = _evaluate(request, lambda text: codec.send(coordinator, StageUpdate(text=text)))
    except (MachineError, ProblemError, UsageError) as error:
        failed = isinstance(error, MachineError)
        outcome = Finished(status=Status.UNJUDGEABLE, reason=str(error), machine_failed=failed)
        report = Aarch64Report(outcome=outcome)
    codec.send(coordinator, report)


def _evaluate(request: Aarch64Request, progress: Progress) -> Aarch64Report:
    toolchain = Aarch64Toolchain(request.tools, core_named(request.options.cpu), Path(request.cache_dir))
    if request.candidate is None:
        baseline = compiler_builds(toolchain, request.problem).baseline
        return Aarch64Report(outcome=Finished(status=Status.ACCEPTED), baseline=baseline)
    return Aarch64Procedure(request, request.candidate, toolchain, progress).run()
