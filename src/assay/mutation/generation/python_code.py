"""Finds the Python functions that a candidate's calls can reach."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from assay.backports import ast_parse, ignoring_warnings

_CALLED_METHODS = ("forward", "__call__", "backward", "__init__")


@dataclass(frozen=True)
class PythonFunction:
    file: str
    node: ast.FunctionDef

    @property
    def is_triton(self) -> bool:
        return any(re.match(r"(triton\.)?jit\b", ast.unparse(each)) for each in self.node.decorator_list)


class Spans:
    """Turns the parser's lines and UTF-8 columns into offsets."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self._starts = [0, *(found.end() for found in re.finditer("\n", text))]

    def of(self, node: ast.expr | ast.stmt | ast.keyword) -> tuple[int, int]:
        end = self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)
        return self._offset(node.lineno, node.col_offset), end

    def _offset(self, line: int, column: int) -> int:
        return self._starts[line - 1] + len(self._lines[line - 1].encode()[:column].decode())


def parse(text: str) -> ast.Module | None:
    try:
        with ignoring_warnings():
            return ast_parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def reached_functions(trees: Mapping[str, ast.Module], entries: Sequence[str]) -> list[PythonFunction]:
    """By name alone. Constructors are followed but not returned: another weight is no fault of a kernel."""
    definitions: dict[str, list[tuple[str, ast.AST]]] = defaultdict(list)
    for file, tree in trees.items():
        for name, node in _definitions(tree.body):
            definitions[name].append((file, node))
    pending = [each for name in entries for each in definitions.pop(name, ())]
    reached: dict[ast.AST, str] = {}
    while pending:
        file, node = pending.pop()
        reached[node] = file
        parts: list[ast.AST] = [node]
        if isinstance(node, ast.ClassDef):
            parts = list(node.bases)
            pending += [(file, each) for each in node.body if getattr(each, "name", "") in _CALLED_METHODS]
        for name in {name for part in parts for name in _names(part)}:
            pending += definitions.pop(name, ())
    functions = (
        PythonFunction(file, node) for node, file in reached.items() if isinstance(node, ast.FunctionDef)
    )
    return sorted(
        (each for each in functions if each.node.name != "__init__"),
        key=lambda each: (each.file, each.node.lineno),
    )


def _definitions(body: Sequence[ast.stmt]) -> Iterator[tuple[str, ast.AST]]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        if isinstance(node, ast.ClassDef):
            yield from (each for each in _definitions(node.body) if each[0] not in _CALLED_METHODS)
        elif isinstance(node, ast.Assign):
            yield from ((name, node.value) for target in node.targets for name in _names(target))
        elif isinstance(node, ast.ImportFrom):
            yield from ((each.asname, ast.Name(each.name)) for each in node.names if each.asname)
        elif isinstance(node, ast.If | ast.Try):
            yield from _definitions([*node.body, *node.orelse])


def _names(node: ast.AST) -> Iterator[str]:
    for part in ast.walk(node):
        if isinstance(part, ast.Name | ast.Attribute):
            yield part.id if isinstance(part, ast.Name) else part.attr
