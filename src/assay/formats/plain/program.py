"""Runs a file with `reference` and `inputs`, and a candidate with `kernel`."""

import ast
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from assay.checks.drawing.ranges import Range
from assay.errors import ProblemError
from assay.formats import sealed
from assay.formats.callables.loading import Packed
from assay.formats.callables.manifest import Manifest, pickle_file
from assay.formats.kernelbench.upstream import KernelBenchRules
from assay.formats.module_dir import PROBLEM_MODULE, ModuleDir, entry_point, run_candidate
from assay.formats.plain import declarations
from assay.formats.program import DTYPES, FunctionModule, LoadContext, Program, Size
from assay.formats.reading import select, with_backward, with_unique_ids
from assay.formats.sealed_loading import run_wrapper
from assay.problem import Problem, Source, Workload


class PlainProgram(Program):
    def __init__(self, problem: Problem, load_context: LoadContext) -> None:
        super().__init__(problem, load_context)
        self.cast = None if problem.precision in ("as-written", "fp32") else DTYPES[problem.precision]
        self._kernel: Callable[..., object] | Packed | None = None
        self._keywords = Manifest.of(problem.source).keywords
        self._module: Any = None

    def workloads(self) -> Sequence[Workload]:
        cases = getattr(self._problem(), "WORKLOADS", None) or [{}]
        if not (isinstance(cases, list | tuple) and all(isinstance(case, Mapping) for case in cases)):
            raise ProblemError("WORKLOADS must be a list of dicts, each with arguments for inputs().")
        named = {}
        for number, case in enumerate(cases):
            arguments = {**case, **_literals(self.problem.constants)}
            name = ", ".join(f"{key}={value}" for key, value in arguments.items()) or "forward"
            named[name] = Workload(id=name, details=str(number))
        chosen = select(with_unique_ids(list(named.values())), self.problem.selection)
        return with_backward(chosen, self.problem.details == "backward")

    def upstream_rules(self) -> KernelBenchRules:
        stated = declarations.tolerance(self._problem(), self.problem.source.name)
        return KernelBenchRules(self.problem.precision, stated)

    def ranges(self, workload: Workload) -> Mapping[int, Range]:
        return declarations.ranges(self._problem(), self.problem.source.name)

    def prepare(self, workload: Workload) -> None:
        self._inputs()  # unpacking them must not look like a part of the draw

    def draw_inputs(self, workload: Workload, seed: int) -> Sequence[object]:
        drawn = self._inputs()(**self._arguments(workload))
        return drawn if isinstance(drawn, list | tuple) else [drawn]

    def sizes(self, workload: Workload) -> dict[str, Size]:
        parameters = inspect.signature(self._inputs()).parameters
        values = {name: each.default for name, each in parameters.items()} | self._arguments(workload)
        return {name: value for name, value in values.items() if type(value) is int and value > 0}

    def variable_sizes(self) -> Sequence[str]:
        names = getattr(self._problem(), "VARIABLE", ())
        return [names] if isinstance(names, str) else names

    def load_candidate(self, source: Source) -> None:
        if source.language == sealed.LANGUAGE:
            module = run_wrapper(source)
        else:
            module = run_candidate(source, port_to_cpu=self.load_context.on_cpu)
        kernel = getattr(module, "kernel", None)
        self._kernel = kernel if isinstance(kernel, Packed) else entry_point(module, "kernel", source.name)

    def construct(self, seed: int, *, dropout: bool) -> torch.nn.Module:
        code = self._problem().reference if self._kernel is None else self._kernel
        return code.module(self.load_context.target) if isinstance(code, Packed) else FunctionModule(code)

    def construct_reference(self, seed: int, *, dropout: bool) -> torch.nn.Module | None:
        is_there = self._kernel is not None and pickle_file("reference") in self.problem.source.companions
        return self._problem().reference.module(self.load_context.target) if is_there else None

    def entry_point(self, model: torch.nn.Module) -> Callable[..., object]:
        function = super().entry_point(model)
        return functools.partial(_call_by_keyword, function, self._keywords) if self._keywords else function

    def _inputs(self) -> Callable[..., Any]:
        inputs = self._problem().inputs
        value = inputs.value(self.load_context.target) if isinstance(inputs, Packed) else inputs
        return value if callable(value) else lambda: value

    def _problem(self) -> Any:
        if self._module is None:
            source = self.problem.source
            module_dir = ModuleDir.for_problem(source.companions, port_to_cpu=self.load_context.on_cpu)
            self._module = module_dir.run(source.name, source.text, PROBLEM_MODULE)
        return self._module

    def _arguments(self, workload: Workload) -> dict[str, Any]:
        case = (getattr(self._problem(), "WORKLOADS", None) or [{}])[int(workload.details)]
        return {**case, **_literals(self.problem.constants), **_literals(workload.constants)}


def _call_by_keyword(function: Callable[..., object], names: Sequence[str], *arguments: object) -> object:
    return function(**dict(zip(names, arguments, strict=True)))


def _literals(constants: Mapping[str, str]) -> dict[str, object]:
    return {name: ast.literal_eval(text) for name, text in constants.items()}
