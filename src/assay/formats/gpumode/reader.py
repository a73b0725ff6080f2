"""Reads a task.yml with the files that it lists, without running them."""

import ast
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from assay.errors import UnknownConstantError, UsageError
from assay.formats.constants import check_literals
from assay.formats.documents import Document, parse_yaml, validate
from assay.formats.reading import InputFile, ProblemOptions, Unjudgeable, select, with_unique_ids
from assay.formats.sources import parse_python, read_source
from assay.problem import Problem, Source, Workload

NAME = "gpumode"
REFERENCE, EVALUATOR = "reference.py", "eval.py"
_SUBMISSION = "@SUBMISSION@"
_WITHHELD = """
def __getattr__(name):
    kind = AttributeError if name.startswith("__") else ImportError
    raise kind(f"A submission cannot import {name}. Of the reference it gets only classes and constants.")
"""
_AS_SUBMISSION = """
if "ref_kernel" in globals():
    custom_kernel = ref_kernel
else:
    cross_entropy_forward, cross_entropy_backward = reference_forward, reference_backward
"""

Cases = Annotated[list[dict[str, int | bool | float | str | list[int]]], Field(max_length=1024)]


class _TaskFile(Document):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]{0,127}$")]
    source: Annotated[str, Field(pattern=r"^[^\x00]+$")]


class Task(Document):
    files: Annotated[list[_TaskFile], Field(max_length=64)]
    lang: str = "py"
    tests: Cases = []
    benchmarks: Cases = []
    ranking_by: Literal["last", "mean", "geom"] = "last"
    multi_gpu: bool = False


def recognises(source: Source) -> bool:
    return source.name.endswith((".yml", ".yaml"))


def read(problem: InputFile, candidate: InputFile, options: ProblemOptions) -> tuple[Problem, Source]:
    options.refuse("GPU MODE", "--precision", "--backward", "a sealed baseline")
    folder, where = problem.folder("A task names other files"), str(problem.path)
    task = validate(Task, parse_yaml(problem.source.text, where), where)
    files = {
        file.name: read_source(folder / file.source, f"file that {problem.source.name} lists,").text
        for file in task.files
        if file.source != _SUBMISSION
    }
    if task.lang == "py" and REFERENCE not in files:
        raise UsageError(f"{where}: files: none is named {REFERENCE}.")
    if task.lang == "py":
        candidate.require_python(problem, "custom_kernel")
    workloads = _workloads(task, files.get(EVALUATOR, ""), options.constants)
    if not workloads:
        raise UsageError(f"{where}: tests, benchmarks: both are empty.")
    stated = Problem(
        format=NAME,
        source=problem.source.model_copy(update={"companions": files}),
        workloads=tuple(select(workloads, options.selection)),
        details=task.model_dump_json(include={"files", "lang", "ranking_by", "multi_gpu"}),
    )
    return stated, candidate.with_helpers(*map(Path, files), *withheld(stated, folder / problem.source.name))


def withheld(problem: Problem, path: Path) -> list[Path]:
    files = Task.model_validate_json(problem.details).files
    return [(path.parent / file.source).resolve() for file in files if file.name in (REFERENCE, EVALUATOR)]


def why_unjudgeable(problem: Problem, candidate: Source, target: str) -> Unjudgeable | None:
    task = Task.model_validate_json(problem.details)
    if task.multi_gpu:
        return Unjudgeable("Tasks for several GPUs (multi_gpu) are not supported.")
    if task.lang != "py":
        return Unjudgeable(f"Tasks with lang: {task.lang} are not supported, only py.")
    return None


def reference_as_candidate(problem: Problem) -> tuple[str, str]:
    return problem.source.companions.get(REFERENCE, ""), _AS_SUBMISSION


def for_candidate(problem: Problem) -> Problem:
    """Without the evaluator, and without the functions that make the inputs and the answers."""
    files = {name: text for name, text in problem.source.companions.items() if name != EVALUATOR}
    module = parse_python(files[REFERENCE])
    kept = list(filter(_is_public, module.body)) if module else []
    files[REFERENCE] = ast.unparse(ast.Module(kept, [])) + _WITHHELD
    source = Source(name=problem.source.name, text="", companions=files)
    return problem.model_copy(update={"source": source, "workloads": ()})


def _is_public(node: ast.stmt) -> bool:
    """An import, a class or a constant."""
    if isinstance(node, ast.Import | ast.ImportFrom | ast.ClassDef):
        return True
    if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
        return False
    parts = list(ast.walk(node.value))
    names = {part.id for part in parts if isinstance(part, ast.Name)}
    return names <= {"torch", "math"} and not any(isinstance(part, ast.Call | ast.Lambda) for part in parts)


def _workloads(task: Task, evaluator: str, constants: Mapping[str, str]) -> list[Workload]:
    check_literals(constants)
    known = {name: None for case in (*task.tests, *task.benchmarks) for name in case}
    for name in (name for name in constants if name not in known):
        raise UnknownConstantError(
            f"The task's cases have no {name} to set. They have: {', '.join(known)}.", name
        )
    changes = {name: ast.literal_eval(text) for name, text in constants.items()}
    workloads = []
    for kind, cases in (("test", task.tests), ("benchmark", task.benchmarks)):
        for case in cases:
            arguments = {name: _as_passed(value, evaluator) for name, value in (case | changes).items()}
            spec = "; ".join(f"{name}: {value}" for name, value in arguments.items())
            details = json.dumps(arguments)
            workloads.append(Workload(id=f"{kind} {spec}", timed=kind == "benchmark", details=details))
    return with_unique_ids(workloads)


def _as_passed(value: Any, evaluator: str) -> object:
    """Cases reach the evaluator as text. So False arrives as "False", which is true."""
    text = str(value)
    if re.fullmatch(r"[+-]?[0-9]{1,30}", text):
        return int(text)
    if text in ("true", "false") and f'== "{text}"' in evaluator:
        return text == "true"
    return value if isinstance(value, float | list | tuple) else text
