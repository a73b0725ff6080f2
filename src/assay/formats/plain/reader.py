"""Recognises the format for one's own kernel: a Python file with `reference` and `inputs`."""

import ast
import re

from assay.errors import UsageError
from assay.formats.constants import check_literals
from assay.formats.reading import InputFile, ProblemOptions
from assay.formats.sources import with_companions, with_python_imports
from assay.problem import Problem, Source

NAME = "plain"


def recognises(source: Source) -> bool:
    """One of the two is enough, so that the other can be named as missing."""
    is_kernelbench = re.search(r"(?m)^class\s+Model\b", source.text)
    return not is_kernelbench and (_defines(source, "reference") or _defines(source, "inputs"))


def read(problem: InputFile, candidate: InputFile, options: ProblemOptions) -> tuple[Problem, Source]:
    options.refuse("plain", "a sealed baseline")
    for name in (name for name in ("reference", "inputs") if not _defines(problem.source, name)):
        raise UsageError(f"{problem.source.name} does not define a function named {name}.")
    check_literals(options.constants)
    _check_names(problem.source, list(options.constants))
    stated = Problem(
        format=NAME,
        source=_with_its_files(problem),
        selection=options.selection,
        precision=options.precision,
        constants=dict(options.constants),
        details="backward" if options.backward else "",
    )
    return stated, _with_its_files(candidate)


def _defines(source: Source, name: str) -> bool:
    return bool(re.search(rf"(?m)^(?:def\s+{name}\b|{name}\s*=|from\s.*\b{name}\b\s*(?:,|$))", source.text))


def _with_its_files(given: InputFile) -> Source:
    if given.path is None:
        return given.source
    return with_python_imports(with_companions(given.source, given.path.parent), given.path.parent)


def _check_names(source: Source, names: list[str]) -> None:
    try:
        functions = [node for node in ast.parse(source.text).body if isinstance(node, ast.FunctionDef)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # it is reported with its line when it is run
    for arguments in (node.args for node in functions if node.name == "inputs" and not node.args.kwarg):
        known = [each.arg for each in (*arguments.args, *arguments.kwonlyargs)]
        for name in (name for name in names if name not in known):
            raise UsageError(f"inputs() has no parameter named {name}. It has: {', '.join(known) or 'none'}.")
