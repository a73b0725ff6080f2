"""Splits Python into top-level statements, and those under `if __name__ == "__main__"`."""

import ast
import re
from collections.abc import Iterator

from assay.backports import ast_parse, ignoring_warnings
from assay.bisection.source.outline import Fragment

_STATEMENT = re.compile(r"(?!(?:else|elif|except|finally)\b)[\w@]")
_NAMED = re.compile(r"^(?:async +)?(?:def|class) +(\w+)|\A(\w+) *[:=]", re.MULTILINE)


def fragments(text: str) -> Iterator[Fragment]:
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    try:
        with ignoring_warnings():
            body = ast_parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # another Python may be able to read it
        yield from _by_indentation(lines)
        return
    done = 0

    def statements(nodes: list[ast.stmt]) -> Iterator[Fragment]:
        nonlocal done
        for node, following in zip(nodes, [*nodes[1:], None], strict=False):
            end = node.end_lineno or node.lineno
            if isinstance(node, ast.If) and _is_main(node):
                heading = node.test.end_lineno or node.lineno
                yield Fragment("opening", "".join(lines[done:heading]))
                done = heading
                yield from statements(node.body)
                yield Fragment("closing", "")
            elif following is None or following.lineno > end:
                name = _name(lines[node.lineno - 1])
                yield Fragment("definition", "".join(lines[done:end]), name, node.lineno)
                done = end

    yield from statements(body)
    yield Fragment("fixed", "".join(lines[done:]))


def _is_main(node: ast.If) -> bool:
    left = node.test.left if isinstance(node.test, ast.Compare) else None
    is_block = not node.orelse and node.body[0].lineno > (node.test.end_lineno or 0) == node.lineno
    return is_block and isinstance(left, ast.Name) and left.id == "__name__"


def _by_indentation(lines: list[str]) -> Iterator[Fragment]:
    starts, is_decorated, quotes = list[int](), False, 0
    for number, line in enumerate(lines):
        if _STATEMENT.match(line) and not quotes % 2:
            starts += [] if is_decorated else [number]
            is_decorated = line.startswith("@")
        quotes += line.count('"""') + line.count("'''")
    yield Fragment("fixed", "".join(lines[: starts[0] if starts else None]))
    for start, end in zip(starts, [*starts[1:], None], strict=False):
        text = "".join(lines[start:end])
        yield Fragment("definition", text, _name(text), start + 1)


def _name(text: str) -> str:
    found = _NAMED.search(text := text.strip())
    return found[1] or found[2] if found else text.partition("\n")[0][:80]
