"""Tells a problem from the helpers and candidates beside it, by its text alone.

The readers ask less, since they are given a file that is meant as a problem.
"""

import ast
import re
from dataclasses import dataclass
from pathlib import Path

from assay.backports import ast_parse
from assay.errors import UsageError
from assay.formats import FORMATS
from assay.formats.cfunction.signature import PRAGMA
from assay.formats.flashinfer_trace.locating import trace_set_of
from assay.formats.kernelbench import reader as kernelbench
from assay.formats.plain import reader as plain
from assay.formats.sources import parse_python, read_source
from assay.problem import Source

_MAIN_FILES = frozenset(known.main_file for known in FORMATS.values())
_SIGNS = {
    ".json": (r'"axes"\s*:', r'"reference"\s*:'),
    ".yml": (r"(?m)^files\s*:", r"(?m)^(tests|benchmarks)\s*:"),
    ".yaml": (r"(?m)^files\s*:", r"(?m)^(tests|benchmarks)\s*:"),
    ".c": ("(?m)" + PRAGMA.pattern,),
}
_TENSARA_PROBLEM = re.compile(r"(?m)^class\s+\w+\s*\(\s*Problem\s*\)")
_ENTRY_POINTS = frozenset({"kernel", "solution", "custom_kernel", "run"})
# For a file that Python cannot parse.
_DEFINITION = re.compile(r"(?m)^(?:def|class)[ \t]+(\w+)")
_BINDING = re.compile(r"(?m)^\w+(?=[ \t]*=)|(?<= import ).*")


@dataclass(frozen=True)
class Recognition:
    is_problem: bool
    doubt: str = ""
    """Why a file that is no problem might have been meant as one."""


def is_main_file(path: Path) -> bool:
    """Then its folder has the problem's name."""
    return path.name in _MAIN_FILES or path.name == "problem.c"


def recognise(path: Path) -> Recognition:
    suffix = path.suffix.lower()
    if suffix != ".py" and suffix not in _SIGNS:
        return Recognition(False)
    is_named_so = is_main_file(path) or (suffix == ".json" and trace_set_of(path) is not None)
    try:
        source = read_source(path, "file")
    except UsageError as error:
        return Recognition(is_named_so or suffix == ".py", str(error))
    if suffix != ".py":
        return Recognition(is_named_so or all(re.search(sign, source.text) for sign in _SIGNS[suffix]))
    return _python_file(source, is_named_so)


def syntax_error(source: Source) -> str:
    try:
        ast_parse(source.text)
    except SyntaxError as error:
        return f"{source.name}:{error.lineno}: {type(error).__name__}: {error.msg}"
    except (ValueError, RecursionError, MemoryError):
        return f"{source.name} is nested too deeply for Python."
    return ""


def _python_file(source: Source, is_named_so: bool) -> Recognition:
    defined, others = _top_level_names(source.text)
    names = defined | others
    if "Problem" in defined and "reference_solution" in source.text:  # Tensara's problem.py, the base class
        return Recognition(False)
    if is_named_so or ("Problem" in others and _TENSARA_PROBLEM.search(source.text)):
        return Recognition(True)
    if "ModelNew" in names:  # candidates often keep a copy of the whole problem
        return Recognition(False)
    # A script may import all of a problem's names, or have variables that are called so.
    begun = [each for each in (kernelbench.PROBLEM_NAMES, plain.PROBLEM_NAMES) if defined.intersection(each)]
    if any(len(names.intersection(each)) >= 2 for each in begun):
        return Recognition(True)
    if names & _ENTRY_POINTS or any(name.startswith("test_") for name in defined):
        return Recognition(False)
    if (error := syntax_error(source)) or not begun:
        return Recognition(bool(begun), error)
    present, missing = min(defined.intersection(begun[0])), [name for name in begun[0] if name not in names]
    return Recognition(False, f"It defines {present}, but not {' or '.join(missing)}.")


def _top_level_names(text: str) -> tuple[set[str], set[str]]:
    """Those of functions and classes, and those that are assigned or imported."""
    if (module := parse_python(text)) is None:
        return set(_DEFINITION.findall(text)), set(re.findall(r"\w+", " ".join(_BINDING.findall(text))))
    defined, others, pending = set(), set(), list[ast.AST](module.body)
    while pending:
        match node := pending.pop():
            case ast.FunctionDef() | ast.ClassDef():
                defined.add(node.name)
            case ast.alias():
                others.add(node.asname or node.name)
            case ast.Name(ctx=ast.Store()):
                others.add(node.id)
            case _:
                pending += ast.iter_child_nodes(node)
    return defined, others
