"""Finds and replaces the constants at the top level of a Python file."""

import ast
from collections.abc import Iterator, Mapping

from assay.backports import ast_parse
from assay.errors import UsageError


def assignments(module: ast.Module) -> dict[str, str]:
    """Each assigned name with the text of its last value. A name unpacked from a call has no text."""
    return {name: value for statement in module.body for name, value in _assigned(statement)}


def check_literals(constants: Mapping[str, str]) -> None:
    for name, text in constants.items():
        try:
            ast_parse(text.strip())  # literal_eval parses as ast.parse does
            ast.literal_eval(text)
        except (ValueError, SyntaxError, MemoryError, RecursionError):
            hint = 'a Python literal such as 64, 0.5, (8, 8) or "text"'
            raise UsageError(f"The value of {name} must be {hint}, not {text!r}.") from None


def replace(module: ast.Module, constants: Mapping[str, str]) -> ast.Module:
    """Sets each constant again straight after its assignments, so that values derived from it follow."""
    body: list[ast.stmt] = []
    for statement in module.body:
        body.append(statement)
        for name in (name for name, _ in _assigned(statement) if name in constants):
            replacement = ast_parse(f"{name} = {constants[name].strip()}").body[0]
            for node in ast.walk(replacement):
                ast.copy_location(node, statement)
            body.append(replacement)
    return ast.Module(body, module.type_ignores)


def _assigned(statement: ast.stmt) -> Iterator[tuple[str, str]]:
    if isinstance(statement, ast.Assign):
        for target in statement.targets:
            yield from _bound(target, statement.value)
    elif isinstance(statement, ast.AnnAssign) and statement.value:
        yield from _bound(statement.target, statement.value)


def _bound(target: ast.expr, value: ast.expr | None) -> Iterator[tuple[str, str]]:
    if isinstance(target, ast.Name):
        yield target.id, ast.unparse(value) if value else ""
    elif isinstance(target, ast.Tuple | ast.List):
        parts = value.elts if isinstance(value, ast.Tuple | ast.List) else []
        for position, element in enumerate(target.elts):
            yield from _bound(element, parts[position] if len(parts) == len(target.elts) else None)
