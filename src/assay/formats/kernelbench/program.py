"""Runs KernelBench files as its evaluator does: one namespace, and weights that match through the seed."""

import dis
import functools
import inspect
import sys
import types
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from assay.backports import ast_parse
from assay.checks.randomness import seed_everything
from assay.errors import ProblemError
from assay.formats import constants, sealed
from assay.formats.kernelbench.reader import PROBLEM_NAMES, SEED
from assay.formats.kernelbench.upstream import KernelBenchRules
from assay.formats.module_dir import CANDIDATE_MODULE, PROBLEM_MODULE, ModuleDir
from assay.formats.program import DTYPES, LoadContext, MissingEntryPoint, Program, Size
from assay.formats.sealed_loading import run_wrapper
from assay.formats.upstream import UpstreamRules
from assay.problem import Problem, Source, Workload


class KernelBenchProgram(Program):
    is_cast_upstream = True

    def __init__(self, problem: Problem, load_context: LoadContext) -> None:
        super().__init__(problem, load_context)
        self.cast = None if problem.precision == "as-written" else DTYPES[problem.precision]
        self._module_dir = ModuleDir.for_problem(problem.source.companions, port_to_cpu=load_context.on_cpu)
        self._module = self._run_problem({})
        self._sizes: dict[str, dict[str, Size]] = {}
        self._variants = {str({}): self._module}
        if missing := [name for name in PROBLEM_NAMES if not hasattr(self._module, name)]:
            raise ProblemError(f"{problem.source.name} does not define {' or '.join(missing)}.")
        self._reference = self._module.Model
        self._candidate: Any = None

    def upstream_rules(self) -> UpstreamRules:
        return KernelBenchRules(self.problem.precision)

    def draw_inputs(self, workload: Workload, seed: int) -> Sequence[object]:
        arguments = self._variant(workload.constants).get_inputs()
        if not isinstance(arguments, list | tuple):
            raise ProblemError(f"get_inputs() must return a list, not {type(arguments).__name__}.")
        return arguments

    def sizes(self, workload: Workload) -> dict[str, Size]:
        if (key := str(dict(workload.constants))) not in self._sizes:
            self._sizes[key] = self._find_sizes(workload)
        return dict(self._sizes[key])

    def _find_sizes(self, workload: Workload) -> dict[str, Size]:
        module = self._variant(workload.constants)
        tree = ast_parse(self.problem.source.text)
        in_model = _global_reads(module)
        values: dict[str, Any] = {name: getattr(module, name, None) for name in constants.assignments(tree)}
        return {
            name: value
            for name, value in values.items()
            if name not in in_model and _is_size(value) and self._leaves_model_alone(workload, name, value)
        }

    def takes_dropout_rate(self) -> bool:
        return bool(self._dropout_rates(self._module.get_init_inputs() or ()))

    def load_candidate(self, source: Source) -> None:
        if source.language == sealed.LANGUAGE:
            self._candidate = run_wrapper(source, vars(self._module)).ModelNew
            return
        module_dir = ModuleDir(Path.cwd(), source.companions, port_to_cpu=False)
        tree = ast_parse(source.text, source.name)
        # A candidate's own copy of a constant follows the problem's; one with another value does not.
        theirs = constants.assignments(tree) if self.problem.constants else {}
        ours = constants.assignments(ast_parse(self.problem.source.text))
        changed = self.problem.constants
        copies = {name: text for name, text in changed.items() if theirs.get(name) == ours[name]}
        # The problem's own namespace is kept apart, so that the candidate cannot change the arguments.
        module = module_dir.run(
            source.name,
            source.text,
            CANDIDATE_MODULE,
            names={**vars(self._module), "ModelNew": None},
            change=lambda parsed: constants.replace(parsed, copies),
        )
        if not callable(module.ModelNew):
            hint = " To judge the reference against itself, add `ModelNew = Model`."
            copied = module.Model is not self._reference
            raise MissingEntryPoint(f"{source.name} does not define ModelNew.{hint if copied else ''}")
        self._candidate = module.ModelNew

    def construct(self, seed: int, *, dropout: bool) -> torch.nn.Module:
        return self._instantiate(self._candidate or self._reference, self._module, seed, dropout=dropout)

    def construct_reference(self, seed: int, *, dropout: bool) -> torch.nn.Module | None:
        return self._candidate and self._instantiate(self._reference, self._module, seed, dropout=dropout)

    def _instantiate(self, model_class: Any, module: Any, seed: int, *, dropout: bool) -> torch.nn.Module:
        seed_everything(seed)
        arguments = list(module.get_init_inputs() or ())
        for position in () if dropout else self._dropout_rates(arguments):
            arguments[position] = 0.0
        seed_everything(seed)
        model = model_class(*arguments)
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

    def _leaves_model_alone(self, workload: Workload, name: str, value: Size) -> bool:
        other = value + 1 if isinstance(value, int) else tuple(part + 1 for part in value)
        try:
            changed = self._run_problem({**workload.constants, name: repr(other)})
            return repr(changed.get_init_inputs()) == repr(
                self._variant(workload.constants).get_init_inputs()
            )
        except Exception:  # noqa: BLE001 - the problem's code may refuse the value in any way
            return False

    def _variant(self, changes: Mapping[str, str]) -> Any:
        if (key := str(dict(changes))) not in self._variants:
            self._variants[key] = self._run_problem(changes)
        return self._variants[key]

    def _run_problem(self, changes: Mapping[str, str]) -> Any:
        source = self.problem.source
        seed_everything(SEED)  # a problem may draw constants as it is imported, and all sides need the same
        change = functools.partial(constants.replace, constants={**self.problem.constants, **changes})
        try:
            return self._module_dir.run(source.name, source.text, PROBLEM_MODULE, change=change)
        finally:
            if changes:  # a variant's namedtuples are looked up under this name, in every process
                sys.modules[PROBLEM_MODULE] = self._module


def _global_reads(module: types.ModuleType) -> set[str]:
    """The global names that the methods of the module's own classes read."""
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    members = (
        each for owner in classes if owner.__module__ == module.__name__ for each in vars(owner).values()
    )
    pending = [member.__code__ for member in members if isinstance(member, types.FunctionType)]
    names: set[str] = set()
    while pending:
        code = pending.pop()
        names.update(step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
        pending += [nested for nested in code.co_consts if isinstance(nested, types.CodeType)]
    return names


def _is_size(value: Any) -> bool:
    parts = value if isinstance(value, tuple) else (value,)
    return bool(parts) and all(type(part) is int and part > 0 for part in parts)
