"""Turns the Python around a solution's extensions into bytecode that holds none of their source."""

import ast
import dis
import marshal
import re
from collections.abc import Collection, Iterable, Iterator
from types import CodeType

from assay.backports import ast_parse
from assay.errors import UsageError
from assay.formats import sealed
from assay.formats.constants import assignments
from assay.languages import all_languages
from assay.problem import Source
from assay.sealing import pruning

_LOOKS_NATIVE = re.compile(r"__global__|#[ \t]*include\b|;[ \t]*\n")
_SHORTEST_QUOTE = 12


class Wrapper:
    """Raises UsageError for a file that cannot be sealed. No message quotes its source."""

    def __init__(self, source: Source, entry_points: Iterable[str]) -> None:
        self._file = source.name
        tree = self._parse(source)
        self._refuse_what_needs_source(source, tree)
        loads = _LoadCalls(tree, source.name)
        tree = loads.visit(tree)
        if not loads.names:
            raise UsageError(
                f"{source.name} builds no C++ or CUDA extension with `load_inline` or `load`. "
                "Python alone cannot be sealed, since its bytecode gives it away."
            )
        self._names = loads.names
        pruning.prune(tree, loads.removed, sealed.EXTENSION_LOADER, entry_points)
        self._tree = ast.fix_missing_locations(tree)
        self.check_quotes_nothing_of(())

    def bytecode(self) -> bytes:
        return marshal.dumps(_compiled(self._tree))

    def check_quotes_nothing_of(self, native_texts: Collection[str]) -> None:
        for line, text in _strings(self._tree):
            pieces = (each.strip() for each in text.splitlines() if re.search("[;{}]", each))
            quotes = [each for each in pieces if len(each) >= _SHORTEST_QUOTE]
            if _LOOKS_NATIVE.search(text) or any(
                each in native for each in quotes for native in native_texts
            ):
                raise UsageError(
                    f"{self._file}:{line}: this string holds C++ or CUDA source, and would stay readable. "
                    "Use it only in the arguments of `load_inline`."
                )

    def check_all_are_among(self, built: Collection[str]) -> None:
        distinct = {ast.dump(name) for _, name in self._names}
        for line, name in self._names:
            is_built = name.value in built if isinstance(name, ast.Constant) else len(built) >= len(distinct)
            if not is_built:
                raise UsageError(
                    f"{self._file}:{line}: this extension is not built when the file is loaded without a "
                    "GPU, so it cannot be sealed. Build it at the top level, under no condition."
                )

    def _parse(self, source: Source) -> ast.Module:
        if not source.name.endswith(".py"):
            raise UsageError(f"{source.name} is no Python file, and a solution to this problem must be one.")
        try:
            _compiled(tree := ast_parse(source.text))  # some errors show only now
            return tree
        except SyntaxError as error:
            raise UsageError(f"{source.name}:{error.lineno}: it is not valid Python.") from None

    def _refuse_what_needs_source(self, source: Source, tree: ast.Module) -> None:
        if helper := next((name for name in source.companions if name.endswith(".py")), None):
            raise UsageError(
                f"{source.name} imports {helper}, and a sealed solution's Python must be one file."
            )
        imported = [f"{name}." for name in _imports(tree).values()]
        for language in (each for each in all_languages().values() if each.package and not each.is_library):
            if any(name.startswith(f"{language.package}.") for name in imported):
                raise UsageError(
                    f"{source.name} imports {language.package}, which compiles its kernels from their source "
                    "as they run. Only C++ and CUDA extensions can be sealed."
                )


def constants_read(solution: Source, problem_constants: Collection[str]) -> list[str]:
    """Those that its code depends on. The copy of the problem's inputs that many keep does not count."""

    def is_copy(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.FunctionDef):
            return statement.name in ("get_inputs", "get_init_inputs")
        assigned = assignments(ast.Module([statement], []))
        return bool(assigned) and all(name in problem_constants for name in assigned)

    body = [each for each in ast_parse(solution.text).body if not is_copy(each)]
    read = set(_global_reads(_compiled(ast.Module(body, []))))
    return [name for name in problem_constants if name in read]


class _LoadCalls(ast.NodeTransformer):
    """Makes each call of `load` or `load_inline` ask for its sealed binary, by the extension's name."""

    def __init__(self, tree: ast.Module, file: str) -> None:
        self._imports, self._file = _imports(tree), file
        self.names: list[tuple[int, ast.expr]] = []
        """Each with its line."""
        self.removed: list[ast.expr] = []

    def visit_Call(self, node: ast.Call) -> ast.AST:
        first, *rest = ast.unparse(node.func).split(".")
        *module, function = ".".join([self._imports.get(first, first), *rest]).split(".")
        if function != "load_inline" and [*module[-1:], function] != ["cpp_extension", "load"]:
            return self.generic_visit(node)
        name = next(iter([*node.args, *(each.value for each in node.keywords if each.arg == "name")]), None)
        if name is None or isinstance(name, ast.Starred):
            raise UsageError(f"{self._file}:{node.lineno}: give the extension's name in the call itself.")
        self.names.append((node.lineno, name))
        self.removed.append(node)
        return ast.copy_location(ast.Call(ast.Name(sealed.EXTENSION_LOADER, ast.Load()), [name], []), node)


def _compiled(tree: ast.Module) -> CodeType:
    """Without asserts and docstrings. Under the file's own name, a warning would print its line."""
    return compile(tree, sealed.WRAPPER, "exec", dont_inherit=True, optimize=2)


def _imports(tree: ast.Module) -> dict[str, str]:
    """The full names, by what the file calls them."""
    names: dict[str, str] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names |= {each.asname or each.name: prefix + each.name for each in node.names}
    return names


def _strings(tree: ast.AST) -> Iterator[tuple[int, str]]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
            yield node.lineno, node.value if isinstance(node.value, str) else node.value.decode("latin-1")


def _global_reads(code: CodeType) -> Iterable[str]:
    yield from (
        each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    for nested in code.co_consts:
        if isinstance(nested, CodeType):
            yield from _global_reads(nested)
