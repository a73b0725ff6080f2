"""Runs KernelBench files as its evaluator does: one namespace, and weights that match through the seed."""

import ast
import dis
import inspect
import linecache
import sys
import tempfile
import types
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from assay.checks.randomness import seed_everything
from assay.errors import ProblemError
from assay.formats import constants
from assay.formats.kernelbench import SEED
from assay.formats.program import HomeRules, MissingEntryPoint
from assay.problem import Problem, Source, Workload

_TRIALS = 5
_PROBLEM_NAMES = ("Model", "get_inputs", "get_init_inputs")


class KernelBenchProgram:
    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._module = self._run_problem({})
        self._variants = {str({}): self._module}
        if missing := [name for name in _PROBLEM_NAMES if not hasattr(self._module, name)]:
            raise ProblemError(f"{problem.source.name} does not define {' or '.join(missing)}.")
        self._reference = self._model = self._module.Model

    def home_rules(self) -> HomeRules:
        generator = torch.Generator().manual_seed(SEED)
        seeds = [int(torch.randint(0, 2**32 - 1, (1,), generator=generator)) for _ in range(_TRIALS)]
        tolerance = 1e-4 if self._problem.precision == "fp32" else 1e-2
        return HomeRules(tolerance, SEED, seeds, warm_up_calls=4, timed_calls=100)

    def draw_inputs(self, workload: Workload) -> Sequence[object]:
        arguments = self._variant(workload.constants).get_inputs()
        if not isinstance(arguments, list | tuple):
            raise ProblemError(f"get_inputs() must return a list, not {type(arguments).__name__}.")
        return arguments

    def sizes(self, workload: Workload) -> dict[str, int | tuple[int, ...]]:
        module = self._variant(workload.constants)
        tree = ast.parse(self._problem.source.text)
        in_model = _global_reads(module)
        values: dict[str, Any] = {name: getattr(module, name, None) for name in constants.assignments(tree)}
        return {
            name: value
            for name, value in values.items()
            if name not in in_model and _is_size(value) and self._spares_model(workload, name, value)
        }

    def takes_dropout_rate(self) -> bool:
        return bool(self._dropout_rates(self._module.get_init_inputs() or ()))

    def load_candidate(self, source: Source) -> None:
        folder = Path.cwd()
        for name, text in source.companions.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        tree = ast.parse(source.text, source.name)
        # A candidate's own copy of a constant follows the problem's; a namesake with another value does not.
        theirs = constants.assignments(tree) if self._problem.constants else {}
        ours = constants.assignments(ast.parse(self._problem.source.text))
        copies = {
            name: text for name, text in self._problem.constants.items() if theirs.get(name) == ours[name]
        }
        # The problem's own namespace is kept apart, so that the candidate cannot change the arguments.
        module = _new_module("assay_candidate", {**vars(self._module), "ModelNew": None})
        _execute(constants.replace(tree, copies), source, folder, module)
        if not callable(module.ModelNew):
            hint = " To judge the reference against itself, add `ModelNew = Model`."
            copied = module.Model is not self._reference
            raise MissingEntryPoint(f"{source.name} does not define ModelNew.{hint if copied else ''}")
        self._model = module.ModelNew

    def construct(self, seed: int, *, dropout: bool) -> torch.nn.Module:
        seed_everything(seed)
        arguments = list(self._module.get_init_inputs() or ())
        for position in () if dropout else self._dropout_rates(arguments):
            arguments[position] = 0.0
        seed_everything(seed)
        model = self._model(*arguments)
        if not isinstance(model, torch.nn.Module):
            raise MissingEntryPoint(f"{type(model).__name__} is not a torch.nn.Module.")
        return model

    def _dropout_rates(self, arguments: Sequence[object]) -> list[int]:
        """A kernel with dropout of its own learns the rate from the constructor's arguments."""
        names = list(inspect.signature(self._reference.__init__).parameters)[1:]
        return [
            position
            for position, (name, value) in enumerate(zip(names, arguments, strict=False))
            if "drop" in name.lower() and isinstance(value, float) and 0 < value < 1
        ]

    def _spares_model(self, workload: Workload, name: str, value: int | tuple[int, ...]) -> bool:
        other = value + 1 if isinstance(value, int) else tuple(part + 1 for part in value)
        try:
            changed = self._run_problem({**workload.constants, name: repr(other)})
            return repr(changed.get_init_inputs()) == repr(self._module.get_init_inputs())
        except Exception:  # noqa: BLE001 - the problem's code may refuse the value in any way
            return False

    def _variant(self, changes: Mapping[str, str]) -> Any:
        if (key := str(dict(changes))) not in self._variants:
            self._variants[key] = self._run_problem(changes)
        return self._variants[key]

    def _run_problem(self, changes: Mapping[str, str]) -> Any:
        source = self._problem.source
        tree = constants.replace(ast.parse(source.text, source.name), {**self._problem.constants, **changes})
        module = _new_module("assay_problem_variant" if changes else "assay_problem", {})
        seed_everything(SEED)  # a problem may draw constants as it is imported, and all sides need the same
        _execute(tree, source, Path(tempfile.gettempdir(), "problem"), module)
        return module


def _new_module(name: str, names: Mapping[str, object]) -> Any:
    module = types.ModuleType(name)
    vars(module).update({key: value for key, value in names.items() if not key.startswith("__")})
    sys.modules[name] = module  # dataclasses, Triton and torch.compile look a module up by name
    return module


def _execute(tree: ast.Module, source: Source, folder: Path, module: types.ModuleType) -> None:
    """From a real file, because Triton reads a kernel's source back."""
    path = folder / source.name
    folder.mkdir(exist_ok=True)
    path.write_text(source.text)
    linecache.cache[str(path)] = (len(source.text), None, source.text.splitlines(keepends=True), str(path))
    module.__file__ = str(path)
    exec(compile(tree, str(path), "exec", dont_inherit=True), vars(module))


def _global_reads(module: types.ModuleType) -> set[str]:
    """The global names that the methods of the module's own classes read."""
    classes = [
        value for value in vars(module).values() if getattr(value, "__module__", "") == module.__name__
    ]
    pending = [
        method.__code__
        for owner in classes
        if isinstance(owner, type)
        for method in vars(owner).values()
        if isinstance(method, types.FunctionType)
    ]
    names: set[str] = set()
    while pending:
        code = pending.pop()
        names.update(step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
        pending += [nested for nested in code.co_consts if isinstance(nested, types.CodeType)]
    return names


def _is_size(value: Any) -> bool:
    parts = value if isinstance(value, tuple) else (value,)
    return bool(parts) and all(type(part) is int and part > 0 for part in parts)
