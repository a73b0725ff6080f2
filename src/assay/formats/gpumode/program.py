"""Runs a GPU MODE task's reference, and a submission."""

import ast
import functools
import importlib
import json
from collections.abc import Callable, Sequence
from typing import Any

import torch

from assay.backports import ast_parse
from assay.errors import ProblemError
from assay.formats import constants
from assay.formats.gpumode.reader import EVALUATOR, REFERENCE, Task
from assay.formats.gpumode.upstream import GpuModeRules
from assay.formats.module_dir import ModuleDir, entry_point, run_candidate
from assay.formats.program import FunctionModule, LoadContext, Program
from assay.problem import Problem, Source, Workload

_SEEDS = 1 << 16  # some tasks use the seed as a value too. The draws themselves do not come from it


class GpuModeProgram(Program):
    def __init__(self, problem: Problem, load_context: LoadContext) -> None:
        super().__init__(problem, load_context)
        self._task = Task.model_validate_json(problem.details)
        self._kernel: Callable[[Any], object] | None = None
        ModuleDir.for_problem(problem.source.companions, port_to_cpu=load_context.on_cpu)

    def workloads(self) -> Sequence[Workload]:
        every = self.problem.workloads
        if self.load_context.strict or self._task.ranking_by != "last":
            return every
        return [each for each in every if not each.timed] + [each for each in every if each.timed][-1:]

    def upstream_rules(self) -> GpuModeRules:
        evaluator = self.problem.source.companions.get(EVALUATOR, "")
        return GpuModeRules(self._reference.check_implementation, self._task.ranking_by, evaluator)

    def draw_inputs(self, workload: Workload, seed: int) -> Sequence[object]:
        case: dict[str, Any] = {
            name: tuple(each) if isinstance(each, list) else each
            for name, each in json.loads(workload.details).items()
        }
        if isinstance(case.get("seed"), int):
            case["seed"] = seed % _SEEDS if self.load_context.strict else case["seed"] + seed
        return [self._reference.generate_input(**case)]

    def load_candidate(self, source: Source) -> None:
        module = run_candidate(source, port_to_cpu=self.load_context.on_cpu)
        if hasattr(module, "cross_entropy_forward") and not hasattr(module, "custom_kernel"):
            forward = entry_point(module, "cross_entropy_forward", source.name)
            backward = entry_point(module, "cross_entropy_backward", source.name)
            self._kernel = functools.partial(_both_passes, forward, backward)
        else:
            self._kernel = entry_point(module, "custom_kernel", source.name)

    def construct(self, seed: int, *, dropout: bool) -> torch.nn.Module:
        return FunctionModule(self._kernel or self._reference.ref_kernel)

    @functools.cached_property
    def _reference(self) -> Any:
        module = importlib.import_module(REFERENCE.removesuffix(".py"))
        if hasattr(module, "reference_backward") and not hasattr(module, "ref_kernel"):
            return _ForwardAndBackward(module, self.problem.source.companions.get(EVALUATOR, ""))
        for name in ("generate_input", "ref_kernel", "check_implementation"):
            if not hasattr(module, name):
                raise ProblemError(f"{REFERENCE} does not define {name}.")
        return module


class _ForwardAndBackward:
    """The usual contract, for a task with a forward and a backward pass whose evaluator is its checker."""

    def __init__(self, module: Any, evaluator: str) -> None:
        self._module = module
        self._batch = ast.literal_eval(constants.assignments(ast_parse(evaluator))["B"])

    def generate_input(self, **case: object) -> object:
        return self._module.generate_inputs(self._batch, **case)

    def ref_kernel(self, data: Any) -> Any:
        return _both_passes(self._module.reference_forward, self._module.reference_backward, data)

    def check_implementation(self, data: Any, output: Any) -> str:
        for name, got, want in zip(("forward", "backward"), output, self.ref_kernel(data), strict=True):
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                return f"the {name} pass has the wrong shape or type"
            if not torch.allclose(got, want, self._module.RTOL, self._module.ATOL):
                return f"the {name} pass is off by up to {(got - want).abs().max():.3g}"
        return ""


def _both_passes(forward: Callable[..., object], backward: Callable[..., object], data: Any) -> object:
    return forward(*data[:-1]), backward(*data)
