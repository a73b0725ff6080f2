"""Builds the extensions of a leaderboard solution, which is parsed for them and not run."""

import ast
import inspect
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from assay.building.builder import Builder, Built
from assay.building.intercept import cpp_extension
from assay.building.request import BuildRequest
from assay.building.sources import collect_inline

TIMEOUT_S = 900
LOAD_INLINE = inspect.signature(cpp_extension.load_inline)


class NotConstant(Exception):
    """The value is known only by running the file."""


@dataclass(frozen=True)
class Solution:
    path: Path
    builds: list[tuple[BuildRequest, Built]]
    unsupported_reason: str
    """Empty when every extension of the solution was built."""


def build_solution(path: Path, builder: Builder) -> Solution:
    try:
        requests = list(requests_of(path))
    except (NotConstant, SyntaxError, TypeError, ValueError) as error:
        return Solution(path, [], f"not read: {error}")
    builds = [(request, builder.build(request, timeout_s=TIMEOUT_S)) for request in requests]
    failed = [built.report for _, built in builds if built.report.status != "built"]
    unsupported_reason = (failed[0].fallback_reason or failed[0].log) if failed else ""
    return Solution(path, builds, unsupported_reason if builds else "never calls load_inline")


def requests_of(path: Path) -> Iterator[BuildRequest]:
    known: dict[str, object] = {}
    nodes = [
        node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Assign | ast.Call)
    ]
    for node in sorted(nodes, key=lambda node: node.lineno):
        match node:
            case ast.Assign([ast.Name(name)], value):
                try:
                    known[name] = evaluate(value, known)
                except (NotConstant, TypeError):
                    known.pop(name, None)
            case ast.Call(ast.Name("load_inline") | ast.Attribute(_, "load_inline"), positional, named):
                bound = LOAD_INLINE.bind(
                    *(evaluate(argument, known) for argument in positional),
                    **{keyword.arg: evaluate(keyword.value, known) for keyword in named},
                )
                bound.apply_defaults()
                yield collect_inline(bound.arguments).request


def evaluate(node: ast.expr, known: dict[str, object]) -> object:
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name) if name in known:
            return known[name]
        case ast.List(items) | ast.Tuple(items):
            return [evaluate(item, known) for item in items]
        case ast.Dict(keys, values):
            return {
                evaluate(key, known): evaluate(value, known) for key, value in zip(keys, values, strict=True)
            }
        case ast.BinOp(left, ast.Add(), right):
            return evaluate(left, known) + evaluate(right, known)
        case ast.JoinedStr(parts):
            return "".join(str(evaluate(part, known)) for part in parts)
        case ast.FormattedValue(value, -1, None):
            return evaluate(value, known)
    raise NotConstant(f"line {node.lineno} needs the file to be run")
