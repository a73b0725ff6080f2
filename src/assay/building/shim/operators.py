"""Takes ATen's operators out of the installed torch's generated headers, one name at a time.

So the overloads, defaults and conversions are torch's own for every version, while a source file
parses the few operators that it names and not all three thousand.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

Scope = Literal["method", "at", "torch"]

# The shim runtime holds the code of these, so a source file parses only their declarations. They are
# the usual factories, the names that device code shares with ATen, and what the runtime itself calls.
PREBUILT = frozenset(
    """
    empty empty_like zeros zeros_like ones ones_like full full_like
    abs ceil cos erf exp floor fmax fmin log log1p max min pow round rsqrt sigmoid sin sqrt tanh
    add add_ sub sub_ mul mul_ div div_ neg remainder remainder_ eq ne lt le gt ge
    bitwise_and bitwise_or bitwise_xor bitwise_not
    clone copy_ fill_ zero_ item select to view reshape transpose sum mean var std
    """.split()  # noqa: SIM905
)

_FUNCTION = re.compile(
    r"^inline (?P<head>[^(\n]*?(?P<name>\w+)\(.*\)(?: const)?) \{\n(?P<body>(?:  .*\n)+)\}$", re.MULTILINE
)
_METHOD_DECLARATION = re.compile(
    r"^  (?P<head>(?!return)[^ (/][^(\n]*? (?P<name>\w+)\(.*\) const);$", re.MULTILINE
)
_ENTRY_POINT = re.compile(r"^struct TORCH_API (\w+) \{\n(?:.*\n)*?  (static .* call\(.*\);)$", re.MULTILINE)
# An operator with any such overload is left out whole, lest another overload be chosen in its place.
_UNSUPPORTED = re.compile(r"Storage|Stream|QScheme|IOptTensorListRef|c10::List|SymBool|SymFloat")
# The shim's Tensor inherits the first two, and the third needs a method that it lacks.
_LEFT_OUT = {("method", "size"), ("method", "stride"), ("at", "conj")}
_SHIM_SPELLINGS = {
    "::std::vector<": "assay::shim::Vector<",
    "at::AutoDispatchBelowADInplaceOrView": "assay::runtime::BelowAutograd",
    "autograd::make_variable": "assay::shim::make_leaf",
}


class Overload(NamedTuple):
    scope: Scope
    declaration: str
    definition: str
    entry_points: str
    """Declares the functions of libtorch that the definition calls."""


Index = dict[str, list[Overload]]


def index_operators(torch_include: Path) -> Index:
    headers = {path.name: path for path in (torch_include / "ATen/ops").iterdir()}
    with_entry_points = sorted(name for name in headers if name.endswith("_ops.h"))
    entry_points = dict(
        found for name in with_entry_points for found in _ENTRY_POINT.findall(headers[name].read_text())
    )
    functions = [headers[name.removesuffix("_ops.h") + ".h"] for name in with_entry_points]
    found = [
        *_methods((torch_include / "ATen/core/TensorBody.h").read_text()),
        *_functions("at", [*functions, torch_include / "ATen/Functions.h"]),
        *_functions("torch", [torch_include / "torch/csrc/autograd/generated/variable_factories.h"]),
    ]
    index: Index = defaultdict(list)
    for name, scope, declaration, definition in found:
        if (scope, name) not in _LEFT_OUT and (scope != "torch" or name in index):
            called = re.findall(r"at::_ops::(\w+)::call", definition)
            structs = "".join(f"struct {op} {{ {entry_points[op]} }};\n" for op in called)
            index[name].append(Overload(scope, *map(_respell, (declaration, definition, structs))))
    return {
        name: overloads
        for name, overloads in index.items()
        if not any(_UNSUPPORTED.search(overload.declaration) for overload in overloads)
    }


def _methods(text: str) -> Iterator[tuple[str, Scope, str, str]]:
    # Defaults appear only in the class, which lists the generated methods in the order they are defined.
    generated = text[text.index("__dispatch__backward(") :]
    declarations = defaultdict(list)
    for found in _METHOD_DECLARATION.finditer(generated):
        declarations[found["name"]].append(found["head"])
    for found in _FUNCTION.finditer(generated):
        if "at::_ops::" in found["body"] and declarations[found["name"]]:
            yield found["name"], "method", declarations[found["name"]].pop(0), _definition(found)


def _functions(scope: Scope, paths: Iterable[Path]) -> Iterator[tuple[str, Scope, str, str]]:
    for path in paths:
        for found in _FUNCTION.finditer(path.read_text()):
            yield found["name"], scope, found["head"], _definition(found)


def _definition(found: re.Match[str]) -> str:
    return f"{found['head']} {{\n{found['body']}}}"


def _respell(text: str) -> str:
    for real, shim in _SHIM_SPELLINGS.items():
        text = text.replace(real, shim)
    return text


def declarations_for(chosen: Iterable[tuple[str, Overload]]) -> dict[str, str]:
    """The three files that the shim headers include, for these named overloads."""
    methods: list[str] = []
    outside: list[tuple[Overload, str]] = []
    for name, overload in chosen:
        if overload.scope == "method":
            methods.append(f"{overload.declaration};\n")
        if name not in PREBUILT:
            outside.append((overload, f"inline {overload.definition}\n"))
        elif overload.scope != "method":
            outside.append((overload._replace(entry_points=""), f"{overload.declaration};\n"))
    return {
        "assay_unit_methods.h": "".join(methods),
        "assay_unit_functions.h": _in_namespace("at", outside),
        "assay_unit_factories.h": _in_namespace("torch", outside),
    }


def runtime_headers(index: Index) -> dict[str, str]:
    """The same files for the shim runtime, and one more that defines the prebuilt operators."""
    chosen = [(name, overload) for name in sorted(PREBUILT) for overload in index[name]]
    defined = [(overload, f"{overload.definition}\n") for _, overload in chosen]
    return {
        **declarations_for((name, overload) for name, overload in chosen if overload.scope == "method"),
        "assay_prebuilt.h": _in_namespace("at", defined) + _in_namespace("torch", defined),
    }


def index_types(torch_include: Path) -> str:
    """The definitions of Slice and TensorIndex, without the operators that their header goes on to use."""
    text = (torch_include / "ATen/TensorIndexing.h").read_text()
    return text[text.index("namespace at::indexing {") : text.index("namespace impl {")] + "}\n"


def _in_namespace(namespace: str, pieces: Iterable[tuple[Overload, str]]) -> str:
    own = [
        (overload, text) for overload, text in pieces if (overload.scope == "torch") == (namespace == "torch")
    ]
    entry_points = "".join(dict.fromkeys(overload.entry_points for overload, _ in own))
    code = "".join(text for _, text in own)
    return f"namespace at::_ops {{\n{entry_points}}}\nnamespace {namespace} {{\n{code}}}\n"
