"""Starts the process of lone_call.py under a tool, with the builds that its verdict has made."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from assay.building.builder import Built
from assay.building.compilers import find_cuda_home
from assay.building.request import BuildRequest
from assay.formats import FORMATS
from assay.formats.flashinfer_trace import reader as flashinfer_trace
from assay.judging.coordinator.case import Case
from assay.judging.fork_server import bytecode_folder
from assay.judging.protocol.orders import BuildReply, LoneCall, ModelInit
from assay.judging.protocol.seeds import derive
from assay.sandbox.commands import CommandResult, run_commands

JOB_FILE = "job.json"
_TIMEOUT_S = 600.0


def cuda_tool(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=f"{find_cuda_home()}/bin")


def run_alone(
    case: Case,
    workload: str,
    builds: Mapping[BuildRequest, Built],
    commands: Sequence[Sequence[str]],
    *,
    outputs: Sequence[str],
    readable: Sequence[Path] = (),
    environment: Mapping[str, str] | None = None,
) -> CommandResult:
    """The commands run side by side."""
    assert case.candidate
    job = LoneCall(
        problem=case.problem,
        candidates_problem=FORMATS[case.problem.format].for_candidate(case.problem),
        candidate=case.candidate,
        target=case.options.target,
        workload=workload,
        recipe=ModelInit(seed=derive(case.secret, "construction")),
        input_seed=derive(case.secret, "lone call"),
        builds=tuple(
            (request, BuildReply(report=built.report, libraries=tuple(dict(built.libraries))))
            for request, built in builds.items()
        ),
    )
    bytecode = bytecode_folder(case.cache_dir)
    return run_commands(
        [commands],
        files={
            **{name: content for built in builds.values() for name, content in built.libraries},
            JOB_FILE: job.model_dump_json().encode(),
        },
        outputs=outputs,
        readable=[bytecode, *readable, *flashinfer_trace.stored_files(case.problem, workload)],
        env={
            "CUDA_VISIBLE_DEVICES": case.gpu.uuid if case.gpu else "",
            **({"PYTHONPYCACHEPREFIX": str(bytecode)} if bytecode.exists() else {}),
            **(environment or {}),
        },
        gpu_tools=case.gpu is not None,
        timeout_s=_TIMEOUT_S,
    )
