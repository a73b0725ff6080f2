"""Runs a kernelbench.com problem: each shape is a workload, with a model of its own in evaluation mode."""

import functools
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from assay.errors import ProblemError
from assay.formats.kernelbench.program import KernelBenchProgram
from assay.formats.kernelbench_com.reader import REFERENCE, SHAPES, Settings
from assay.formats.kernelbench_com.upstream import KernelBenchComRules
from assay.formats.module_dir import run_candidate
from assay.formats.program import LoadContext, MissingEntryPoint, Size
from assay.formats.reading import select, with_backward, with_unique_ids
from assay.problem import Problem, Source, Workload

_LARGE_ELEMENTS = 1 << 22
_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)
_SEEDS = 1 << 20


class KernelBenchComProgram(KernelBenchProgram):
    is_cast_upstream = False

    def __init__(self, problem: Problem, load_context: LoadContext) -> None:
        is_cast = load_context.strict or problem.precision != "fp32"  # its own rules cast nothing
        super().__init__(
            problem if is_cast else problem.model_copy(update={"precision": "as-written"}), load_context
        )
        self._settings = Settings.model_validate_json(problem.details)
        self._solution: Any = None
        self._module_dir.write(REFERENCE, problem.source.text)  # a solution may import it
        self._workloads = self._read_shapes()
        self._constants = self._workloads[0].constants

    def workloads(self) -> Sequence[Workload]:
        return with_backward(self._workloads, self._settings.backward)

    def upstream_rules(self) -> KernelBenchComRules:
        return KernelBenchComRules(self._settings)

    def draw_inputs(self, workload: Workload, seed: int) -> Sequence[object]:
        if self._is_driven_by_run:
            return [*map(int, workload.constants.values()), seed % _SEEDS]
        return super().draw_inputs(workload, seed)

    def sizes(self, workload: Workload) -> dict[str, Size]:
        return {} if self._is_driven_by_run else super().sizes(workload)

    def load_candidate(self, source: Source) -> None:
        self._solution = run_candidate(source, port_to_cpu=self.load_context.on_cpu)
        self._candidate = getattr(self._solution, "ModelNew", None) or getattr(self._solution, "Model", None)
        if not callable(self._candidate):
            raise MissingEntryPoint(f"{source.name} does not define Model.")
        if self._is_driven_by_run and not callable(getattr(self._solution, "run", None)):
            raise MissingEntryPoint(f"{source.name} does not define a function named run.")

    def model_constants(self, workload: Workload) -> dict[str, str]:
        is_first = workload.constants == self._workloads[0].constants
        return {} if is_first or self._is_driven_by_run else workload.constants

    def select_model(self, constants: Mapping[str, str]) -> None:
        self._constants = dict(constants) or self._workloads[0].constants

    def construct(self, seed: int, *, dropout: bool) -> torch.nn.Module:
        module = self._variant(self._constants)
        if imported := sys.modules.get(REFERENCE.removesuffix(".py")):
            vars(imported).update(
                {name: vars(module)[name] for name in self._constants if name in vars(module)}
            )
        return self._instantiate(self._candidate or module.Model, module, seed, dropout=dropout)

    def construct_reference(self, seed: int, *, dropout: bool) -> torch.nn.Module | None:
        module = self._variant(self._constants)
        return self._candidate and self._instantiate(module.Model, module, seed, dropout=dropout)

    def entry_point(self, model: torch.nn.Module) -> Callable[..., object]:
        if not self._is_driven_by_run:
            return model

        def run(*arguments: int) -> object:
            results = (self._solution or self._module).run(*arguments, model=model)
            return {name: each for name, each in results.items() if isinstance(each, torch.Tensor)}

        return run

    @functools.cached_property
    def _is_driven_by_run(self) -> bool:
        """Some problems have no inputs, and their `run` takes a shape's values and a seed."""
        with suppress(Exception), torch.device("meta"):
            return hasattr(self._module, "run") and not self._module.get_inputs()
        return False

    def _instantiate(self, model_class: Any, module: Any, seed: int, *, dropout: bool) -> torch.nn.Module:
        instantiate = functools.partial(super()._instantiate, model_class, module, seed, dropout=dropout)
        if self.load_context.build_only:
            with _LargeTensorsOn("meta"):
                return instantiate()
        if not self.load_context.on_cpu:  # drawing billions of weights on the CPU takes minutes
            try:
                with _LargeTensorsOn(self.load_context.target):
                    return instantiate().eval()
            except (RuntimeError, TypeError) as error:  # a constructor may need its tensors on the host
                if isinstance(error, torch.OutOfMemoryError):
                    raise
        return instantiate().eval()

    def _read_shapes(self) -> list[Workload]:
        module = self._module_dir.run(
            SHAPES, self.problem.source.companions[SHAPES], SHAPES.removesuffix(".py")
        )
        shapes = self._settings.check_shapes or getattr(module, "SHAPES", None)
        if self._is_driven_by_run:  # the reference is too slow for the shapes that the site only times
            shapes = getattr(module, "CHECK_SHAPES", shapes)
        if not (
            shapes and isinstance(shapes, list | tuple) and all(isinstance(each, dict) for each in shapes)
        ):
            raise ProblemError(f"{SHAPES}: SHAPES must be a list of dicts, each with sizes for {REFERENCE}.")
        workloads = {}
        for shape in shapes:
            named = {self._constant_named(str(key)): repr(value) for key, value in shape.items()}
            named |= {name: text for name, text in self.problem.constants.items() if name in named}
            title = ", ".join(f"{key}={text}" for key, text in zip(shape, named.values(), strict=True))
            workloads[title] = Workload(id=title or "forward", constants=named)
        return select(with_unique_ids(list(workloads.values())), self.problem.selection)

    def _constant_named(self, key: str) -> str:
        for name in (key, key.upper(), key.lower()):
            if self._is_driven_by_run or name in vars(self._module):
                return name
        raise ProblemError(f"{SHAPES}: SHAPES sets {key}, and {REFERENCE} has no such constant.")


class _LargeTensorsOn(TorchFunctionMode):
    """Small ones stay where their author put them, since the host may have to read those."""

    def __init__(self, device: str) -> None:
        super().__init__()
        self._device = device

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORIES and not any(kwargs.get(name) for name in ("device", "pin_memory", "generator")):
            size = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
            if math.prod(size) >= _LARGE_ELEMENTS:
                kwargs = {**kwargs, "device": self._device}
        return func(*args, **kwargs)
