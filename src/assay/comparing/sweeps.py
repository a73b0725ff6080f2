"""Makes a candidate's variants, each with other values of its constants."""

import ast
import itertools
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from assay.errors import UsageError
from assay.formats.constants import assignments
from assay.formats.sealed import LANGUAGE as SEALED
from assay.formats.sources import parse_python
from assay.problem import Source
from assay.text import shortened

MOST_VARIANTS = 64
_NUMBER = r"(?P<value>-?[\d.][\w.]*|true|false)"
_IN_C = (
    re.compile(rf"#[ \t]*define[ \t]+(?P<name>\w+)[ \t]+{_NUMBER}(?=[ \t]*(?:\n|\Z|/[/*]|\\n|[\"']))"),
    re.compile(rf"\bconst(?:expr)?[ \t]+(?:\w+[ \t]+){{1,3}}(?P<name>\w+)[ \t]*=[ \t]*{_NUMBER}[ \t]*;"),
)


def settings(sweep: Mapping[str, Sequence[object]], candidates: int) -> list[dict[str, str]]:
    """Every combination, with the values as source text."""
    sweep = {name: _plain(values) for name, values in sweep.items()}
    for name, values in sweep.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise UsageError(f"The sweep of {name} needs a list of values, not {values!r:.80}.")
        if any("\n" in repr(value) for value in values):
            raise UsageError(f"Each value of {name} must fit on one line.")
    if (count := candidates * math.prod(map(len, sweep.values()))) > MOST_VARIANTS:
        raise UsageError(f"That makes {count:,} candidates, and a comparison takes {MOST_VARIANTS} at most.")
    return [dict(zip(sweep, map(repr, values), strict=True)) for values in itertools.product(*sweep.values())]


def _plain(value: Any) -> Any:
    """The `repr` of a NumPy number names a module that the candidate may not have imported."""
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def check_names(names: Sequence[str], candidates: Sequence[Source], problem: Source) -> None:
    """One candidate with the constant is enough."""
    known = dict.fromkeys(name for each in candidates for name in _names_in(each))
    for name in (name for name in names if name not in known):
        module = parse_python(problem.text)
        remedy = (
            f"{name} belongs to the problem, whose constants --set changes."
            if module and name in assignments(module)
            else f"Define it at the top level, as `{name} = 64`, or as `#define {name} 64` in C++ or CUDA."
        )
        listed = shortened(", ".join(known), 400) or "none"
        raise UsageError(
            f"{candidates[-1].name} has no constant named {name}. Its constants: {listed}. {remedy}"
        )


def known_to(source: Source, settings: Sequence[Mapping[str, str]]) -> list[dict[str, str]]:
    """Without the constants that it lacks, and the repeats which that leaves."""
    names = set(_names_in(source))
    kept = ({name: value for name, value in each.items() if name in names} for each in settings)
    return list({tuple(each.items()): each for each in kept}.values())


def files_with(names: Collection[str], source: Source) -> list[str]:
    files = _files(source).items()
    return [file for file, text in files if any(name in names for name, _, _ in _constants(file, text))]


def _names_in(source: Source) -> list[str]:
    return [name for file, text in _files(source).items() for name, _, _ in _constants(file, text)]


def applied(source: Source, setting: Mapping[str, str]) -> Source:
    if not setting:
        return source
    companions = {name: _changed(name, text, setting) for name, text in source.companions.items()}
    text = source.text if source.name in companions else _changed(source.name, source.text, setting)
    return source.model_copy(update={"text": text, "companions": companions})


def _files(source: Source) -> dict[str, str]:
    return {} if source.language == SEALED else {source.name: source.text, **source.companions}


def _changed(file: str, text: str, setting: Mapping[str, str]) -> str:
    places = sorted(
        (start, end, setting[name]) for name, start, end in _constants(file, text) if name in setting
    )
    parts, done = [], 0
    for start, end, value in places:
        if start >= done:
            parts += [text[done:start], value]
            done = end
    return "".join([*parts, text[done:]])


def _constants(file: str, text: str) -> Iterator[tuple[str, int, int]]:
    """Each name, with the start and the end of its value. C++ counts in Python's strings too."""
    for pattern in _IN_C:
        yield from ((found["name"], *found.span("value")) for found in pattern.finditer(text))
    if file.endswith(".py") and (module := parse_python(text)):
        lines = text.split("\n")
        starts = [0, *itertools.accumulate(len(line) + 1 for line in lines)]

        def offset(line: int | None, column: int | None) -> int:
            assert line is not None
            return starts[line - 1] + len(lines[line - 1].encode()[:column].decode())

        for name, value in _assigned(module):
            yield name, offset(value.lineno, value.col_offset), offset(value.end_lineno, value.end_col_offset)


def _assigned(module: ast.Module) -> Iterator[tuple[str, ast.expr]]:
    pairs: list[tuple[ast.expr, ast.expr]] = []
    for statement in module.body:
        if isinstance(statement, ast.Assign):
            pairs += [(target, statement.value) for target in statement.targets]
        elif isinstance(statement, ast.AnnAssign) and statement.value:
            pairs.append((statement.target, statement.value))
    for target, value in pairs:
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            pairs += zip(target.elts, value.elts, strict=False)
        elif isinstance(target, ast.Name):
            yield target.id, _inside_constexpr(value)


def _inside_constexpr(value: ast.expr) -> ast.expr:
    """A Triton kernel may only read a global that is wrapped in it."""
    is_wrapped = isinstance(value, ast.Call) and ast.unparse(value.func).endswith("constexpr") and value.args
    return value.args[0] if isinstance(value, ast.Call) and is_wrapped else value
