"""Keeps the source of pickled functions. Triton compiles from it, and tracebacks show it."""

import ast
import inspect
import re
import textwrap
from collections import defaultdict
from pathlib import Path
from types import CodeType

from assay.formats.sources import parse_python
from assay.text import encodable

_FOLDER = "from"  # a keyword, so that it hides no package


class Excerpts:
    """Only a function's own lines are kept, at their numbers."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._lines: dict[str, dict[int, str]] = defaultdict(dict)

    def add(self, code: CodeType) -> str:
        """Returns the name of its file."""
        name = self._names.setdefault(code.co_filename, self._free_name(code.co_filename))
        lines, first = _source_lines(code)
        self._lines[name].update(enumerate(lines, first))
        return name

    def files(self) -> dict[str, str]:
        return {
            name: encodable("".join(lines.get(n, "").rstrip("\n") + "\n" for n in range(1, max(lines) + 1)))
            for name, lines in self._lines.items()
            if lines
        }

    def _free_name(self, file: str) -> str:
        # A cell's name differs from run to run, and would change the hash that a seed is mixed with.
        stem = Path(file).stem if re.fullmatch(r"[A-Za-z_]\w*\.py", Path(file).name) else "cell"
        names = (f"{_FOLDER}/{stem}{f'_{n + 1}' * bool(n)}.py" for n in range(len(self._names) + 1))
        return next(name for name in names if name not in self._names.values())


def signature_names(code: CodeType) -> list[str]:
    """The names in its annotations and defaults. They are not in its bytecode, and Triton looks them up."""
    tree = parse_python(textwrap.dedent("".join(_source_lines(code)[0])))
    parts: list[ast.expr | None] = []
    for node in ast.walk(tree) if tree and code.co_name != "<lambda>" else ():
        if isinstance(node, ast.arg | ast.AnnAssign):
            parts.append(node.annotation)
        elif isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            parts += [node.returns, *node.args.defaults]
    return [each.id for part in parts if part for each in ast.walk(part) if isinstance(each, ast.Name)]


def _source_lines(code: CodeType) -> tuple[list[str], int]:
    try:
        return inspect.getsourcelines(code)
    except Exception:  # noqa: BLE001 - there may be no source, or the file has changed and no longer parses
        return [], 1
