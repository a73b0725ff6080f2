"""Removes from a Python file what served only to put an extension's source together.

Names are compared without regard to scope, so that in doubt a statement stays.
That of an attribute starts with a dot.
"""

import ast
from collections.abc import Collection, Iterable, Iterator

_Definitions = dict[ast.AST, set[str]]
"""Statements, and the names by which each one's value can be read."""


def prune(tree: ast.Module, removed: Iterable[ast.AST], loader: str, entry_points: Iterable[str]) -> None:
    """`removed` are the calls that were taken out of the tree. Those of `loader` stand in their place."""
    members = {each for node in ast.walk(tree) if isinstance(node, ast.ClassDef) for each in node.body}
    definitions: _Definitions = {
        node: {name, f".{name}"} if node in members else {name}
        for node in ast.walk(tree)
        if (name := _defined(node)) and loader not in _reads(node)
    }
    # Only these may go: another unused assignment may be there for its side effect.
    feeding = _closure((name for call in removed for name in _reads(call)), definitions)
    doubtful = {
        node: names
        for node, names in definitions.items()
        # An attribute that this file does not read may be read by a base class.
        if names & feeding or (_is_text(node) and not min(names).startswith("."))
    }
    live = _closure([*entry_points, ".forward", *_reads(tree, doubtful)], doubtful)
    _remove(tree, {node for node, names in doubtful.items() if not names & live})


def _defined(node: ast.AST) -> str | None:
    match node:
        case ast.Assign(targets=[target]) | ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            return target.id if isinstance(target, ast.Name) else _own_attribute(target)
        case ast.FunctionDef(name=name, decorator_list=[]) if not name.startswith("__"):
            return name
    return None


def _own_attribute(target: ast.AST) -> str | None:
    match target:
        case ast.Attribute(value=ast.Name(id="self"), attr=name):
            return f".{name}"
    return None


def _is_text(node: ast.AST) -> bool:
    """A statement whose value is a string, such as a docstring or an earlier version of a kernel."""
    match getattr(node, "value", None):
        case ast.Constant(value=str()) | ast.JoinedStr():
            return True
    return False


def _reads(root: ast.AST, skipped: Collection[ast.AST] = ()) -> Iterator[str]:
    pending = [root]
    while pending:
        match node := pending.pop():
            case ast.Name(id=name, ctx=ast.Load() | ast.Del()):
                yield name
            case ast.Attribute(attr=name, ctx=ast.Load() | ast.Del()):
                yield f".{name}"
            case ast.Call(func=ast.Name(id="getattr" | "hasattr"), args=[_, ast.Constant(value=text), *_]):
                yield f".{text!s}"
        pending += (child for child in ast.iter_child_nodes(node) if child not in skipped)


def _closure(names: Iterable[str], definitions: _Definitions) -> set[str]:
    """With the names that their definitions read, and so on."""
    found = frontier = set(names)
    while frontier:
        reached = (node for node, its_names in definitions.items() if its_names & frontier)
        frontier = {name for node in reached for name in _reads(node, definitions)} - found
        found = found | frontier
    return found


def _remove(node: ast.AST, dead: Collection[ast.AST]) -> bool:
    """Takes the dead statements out of it. Returns whether it is dead itself."""
    if node in dead or (isinstance(node, ast.Expr) and _is_text(node)):
        return True
    for field, value in ast.iter_fields(node):
        if isinstance(value, list) and value and isinstance(value[0], ast.stmt | ast.ExceptHandler):
            kept = [each for each in value if not _remove(each, dead)]
            if not kept and isinstance(node, ast.With):  # it only read a source file
                return True
            setattr(node, field, kept or [ast.Pass()])
    return False
