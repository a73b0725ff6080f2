"""Runs the candidate without a referee, under a tool such as a profiler, with the builds of its verdict."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from assay.building.compilers import find_cuda_home
from assay.context import RunContext
from assay.formats import FORMATS
from assay.formats.flashinfer_trace.reader import stored_files
from assay.judging.coordinator.build_service import Prebuilt
from assay.judging.fork_server import bytecode_folder
from assay.judging.protocol.referee import AttemptSpec
from assay.judging.protocol.seeds import derive
from assay.judging.protocol.worker import STANDALONE_FILE, BuildReply, StandaloneRequest
from assay.problem import View
from assay.sandbox.commands import CommandResult, run_commands
from assay.targets.gpus import Gpu

_TIMEOUT_S = 600.0


def cuda_tool(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=f"{find_cuda_home()}/bin")


@dataclass(frozen=True)
class StandaloneRun:
    spec: AttemptSpec
    workload: str
    builds: Prebuilt
    gpu: Gpu | None
    context: RunContext

    def run(
        self,
        commands: Sequence[Sequence[str]],
        *,
        outputs: Sequence[str],
        readable: Sequence[Path] = (),
        environment: Mapping[str, str] | None = None,
    ) -> CommandResult:
        """The commands run side by side. Each is to start worker/standalone.py."""
        bytecode = bytecode_folder(self.context.cache_dir)
        shown = map(Path, self._view().readable)
        return run_commands(
            [commands],
            files={
                **{name: content for built in self.builds.values() for name, content in built.libraries},
                STANDALONE_FILE: self._request().model_dump_json().encode(),
            },
            outputs=outputs,
            readable=[bytecode, *readable, *shown, *stored_files(self.spec.problem, self.workload)],
            env={
                "CUDA_VISIBLE_DEVICES": self.gpu.uuid if self.gpu else "",
                **({"PYTHONPYCACHEPREFIX": str(bytecode)} if bytecode.exists() else {}),
                **(environment or {}),
            },
            gpu_tools=self.gpu is not None,
            timeout_s=_TIMEOUT_S,
        )

    def _request(self) -> StandaloneRequest:
        spec = self.spec
        assert spec.candidate
        return StandaloneRequest(
            problem=spec.problem,
            candidates_problem=FORMATS[spec.problem.format].for_candidate(spec.problem),
            candidate=spec.candidate,
            target=spec.options.target,
            workload=self.workload,
            init=spec.model_init,
            input_seed=derive(spec.secret, "lone call"),
            builds=tuple(
                (request, BuildReply(report=built.report, libraries=tuple(dict(built.libraries))))
                for request, built in self.builds.items()
            ),
            view=self._view(),
        )

    def _view(self) -> View:
        """This one process runs the whole problem, and the candidate."""
        own, theirs = self.spec.view("candidate"), self.spec.view("reference")
        readable = (*own.readable, *theirs.packages.values(), *theirs.problem_files.values())
        both = {"packages": theirs.packages | own.packages, "problem_files": theirs.problem_files}
        return own.model_copy(update={"readable": readable, **both})
