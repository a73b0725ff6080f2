"""The candidate in a sandboxed process by itself, for tools that must start the program that they watch."""

import functools
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from assay import pytree
from assay.building import intercept
from assay.building.request import BuildReport, BuildRequest
from assay.checks.drawing.inputs import InputSample, InputSource
from assay.checks.probes import DEFAULT_INPUTS
from assay.checks.randomness import dropout_functions
from assay.formats import load_program
from assay.formats.program import LoadContext, Program
from assay.judging.protocol.worker import STANDALONE_FILE, ModelInit, StandaloneRequest
from assay.judging.runtime import model, views
from assay.problem import Workload


@dataclass(frozen=True)
class LoadedProblem:
    """The problem is loaded and the inputs are drawn. The candidate has not run yet."""

    request: StandaloneRequest
    workdir: Path
    program: Program
    workload: Workload
    device: torch.device
    tree_spec: pytree.TreeSpec
    tensors: list[torch.Tensor]
    buffers: set[int]

    def reference(self) -> model.Instance:
        return model.construct(self.program, self._init, self.device)

    def candidate(self) -> Callable[[], object]:
        program = load_program(self.request.candidates_problem, self.program.load_context)
        program.load_candidate(self.request.candidate)
        instance = model.construct(program, self._init.model_copy(update={"loads": self._init}), self.device)
        torch.set_grad_enabled(False)
        return functools.partial(instance.forward, *pytree.unflatten(self.tree_spec, self.tensors))

    @property
    def _init(self) -> ModelInit:
        return self.request.init.model_copy(update={"constants": self.program.model_constants(self.workload)})


def load_problem() -> LoadedProblem:
    workdir = Path.cwd()
    dropout_functions()
    request = StandaloneRequest.model_validate_json((workdir / STANDALONE_FILE).read_bytes())
    tempfile.tempdir = tempfile.mkdtemp()  # tools may run side by side
    os.chdir(tempfile.tempdir)
    views.enter(request.view)
    builds = dict(request.builds)

    def built_before(build: BuildRequest) -> tuple[BuildReport, list[Path]]:
        return builds[build].report, [workdir / name for name in builds[build].libraries]

    intercept.install(built_before, candidate_file=Path(request.candidate.name).absolute())
    device = torch.empty(0, device=request.target).device
    program = load_program(request.problem, LoadContext(request.target, strict=True))
    workload = next(each for each in program.workloads() if each.id == request.workload)
    with torch.no_grad():
        program.prepare(workload)
    source = InputSource(functools.partial(program.draw_inputs, workload), device, program.cast, probing=True)
    tensors = source.placement.allocate(device)
    tree_spec = source.fill(InputSample(DEFAULT_INPUTS, request.input_seed), tensors)
    return LoadedProblem(request, workdir, program, workload, device, tree_spec, tensors, source.buffers)


def call_once() -> None:
    load_problem().candidate()()
    torch.cuda.synchronize()
