"""Makes the files of a problem and its candidates from paths or callables."""

import ast
import hashlib
import inspect
import os
import symtable
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from assay.errors import UsageError
from assay.formats import FORMATS, open_candidate, open_problem
from assay.formats.callables import manifest
from assay.formats.callables.excerpts import Excerpts
from assay.formats.callables.origins import Origin, Origins, of_file
from assay.formats.flashinfer_trace import reader as flashinfer_trace
from assay.formats.reading import InputFile
from assay.formats.sources import parse_python, read_source
from assay.problem import Source

if TYPE_CHECKING:
    from assay.formats.callables.packing import Pack

Code = str | os.PathLike[str] | Callable[..., Any]
Inputs = Any
"""A function that draws them, or examples: a tensor, a list or tuple of arguments, or a dict of keywords."""

PROBLEM_FILE, CANDIDATE_FILE = "assay_reference.py", "assay_kernel.py"
_IMPORT = "from assay.formats.callables.loading import Packed\n"


def input_files(
    problem: Code, candidates: Sequence[Code], inputs: Inputs = None
) -> tuple[InputFile, list[InputFile]]:
    """A reference that is a callable needs `inputs`. Raises UsageError for what cannot be read or sent."""
    if callable(problem) != (inputs is not None):
        raise UsageError(
            "Give either a problem's path, or a reference function together with `inputs`: "
            "example arguments such as inputs=[x, w], or a function that draws them."
        )
    check_kinds(problem, candidates)
    stated = _problem(problem, inputs) if callable(problem) else open_problem(Path(problem))
    return stated, [
        _candidate(each, stated.source) if callable(each) else open_candidate(Path(each))
        for each in candidates
    ]


def check_kinds(problem: object, candidates: Sequence[object]) -> None:
    _check_kind(problem, "problem")
    for each in candidates:
        _check_kind(each, "candidate")


def _check_kind(given: object, role: str) -> None:
    if not (callable(given) or isinstance(given, str | os.PathLike)):
        raise UsageError(f"The {role} must be a path or a callable, not {type(given).__name__}.")
    if isinstance(given, str) and "\n" in given and not os.path.lexists(given):
        raise UsageError(f"The {role} is source text. Save it in a file, or judge it with assay.Judge.batch.")


@dataclass(frozen=True)
class _Part:
    """One object of a file. It is either imported or packed."""

    role: str
    imports: list[Origin]
    name: str = ""
    pack: "Pack | None" = None

    def definition(self, name: str, opened: str = "") -> str:
        if self.pack:
            return f'{name} = Packed(__file__, "{self.role}"){opened}\n'
        return f"from {self.imports[0].module} import {self.name} as {name}\n"


def _problem(reference: Callable[..., Any], inputs: Inputs) -> InputFile:
    excerpts = Excerpts()
    first = _part(reference, "reference", excerpts)
    second = _part(inputs, "inputs", excerpts) if callable(inputs) else _examples(inputs, excerpts)
    hidden = [manifest.tensors_file("inputs")]
    if first.pack and not first.pack.has_weights:  # a candidate may take a model's weights
        hidden += [manifest.pickle_file("reference"), manifest.tensors_file("reference")]
    described = manifest.Manifest(
        keywords=tuple(inputs) if isinstance(inputs, Mapping) else (),
        parameters=_parameters(inputs) if callable(inputs) else (),
        hidden=tuple(hidden),
    )
    text = first.definition("reference") + second.definition("inputs")
    files = {manifest.FILE: described.model_dump_json()} if first.pack or second.pack else {}
    return _file(PROBLEM_FILE, text, [first, second], files | excerpts.files())


def _candidate(candidate: Callable[..., Any], problem: Source) -> InputFile:
    known = next((each for each in FORMATS.values() if each.recognises(problem)), FORMATS["plain"])
    # A solution in JSON names its own entry point.
    names = ["run"] if known is FORMATS[flashinfer_trace.NAME] else known.entry_names(problem)
    if not names:
        raise UsageError(f"{problem.name} is a C problem, so its candidate must be a .s or a .c file.")
    is_model = names[0].startswith("Model")
    excerpts = Excerpts()
    part = _part(candidate, "kernel", excerpts, may_import=not is_model or isinstance(candidate, type))
    opened = ".model_class()" if is_model else "" if known is FORMATS["plain"] else ".value()"
    return _file(CANDIDATE_FILE, part.definition(names[0], opened), [part], excerpts.files())


def _file(name: str, text: str, parts: Sequence[_Part], files: Mapping[str, str]) -> InputFile:
    packs = [part.pack.files for part in parts if part.pack]
    packed = {file: content for each in packs for file, content in each.items()}
    if packs:  # candidates are told apart by their text
        digest = hashlib.sha256()
        for content in packed.values():
            digest.update(content.encode())
        text = f"# {digest.hexdigest()}\n{_IMPORT}{text}"
    source = Source(name=name, text=text, companions={**files, **packed} if packs else {})
    return InputFile(Origins().with_imports(source, [each for part in parts for each in part.imports]))


def _part(value: Callable[..., Any], role: str, excerpts: Excerpts, *, may_import: bool = True) -> _Part:
    """A file's top-level function is imported, unless that would give it other tensors or no operator."""
    from assay.formats.callables.packing import pack  # it imports torch

    imported = _top_level(value, role) if may_import else None
    try:
        packed = pack(value, role, Origins(), excerpts)
    except UsageError:
        if imported:
            return imported
        packed = pack(value, role, Origins(imports_callers=True), excerpts)
    return imported if imported and not packed.has_state else _Part(role, packed.imports, pack=packed)


def _examples(inputs: Inputs, excerpts: Excerpts) -> _Part:
    from assay import pytree  # it imports torch
    from assay.formats.callables.packing import pack

    if isinstance(inputs, Mapping) and not all(isinstance(name, str) for name in inputs):
        raise UsageError("A dict of `inputs` holds keyword arguments, so its keys must be strings.")
    is_many = isinstance(inputs, list | tuple)
    arguments = list(inputs.values() if isinstance(inputs, Mapping) else inputs if is_many else [inputs])
    found: list[Any] = []
    try:
        pytree.flatten(arguments, found)
    except pytree.Unsupported as error:
        remedy = "Give tensors and plain values, and bind anything else with functools.partial."
        raise UsageError(f"`inputs` holds {error}, which Assay cannot pass on. {remedy}") from None
    if any(each.is_meta for each in found):
        raise UsageError(
            "`inputs` holds a meta tensor, which has no values. Give a function that draws them."
        )
    if not any(each.is_floating_point() and each.element_size() > 1 for each in found):
        raise UsageError(
            "Every call needs fresh inputs, and these examples hold no tensor of floats (16 bits or more) "
            "to perturb. Give a function that draws them, as in inputs=lambda: [torch.randint(9, (64,))]."
        )
    packed = pack(arguments, "inputs", Origins(), excerpts)
    return _Part("inputs", packed.imports, pack=packed)


def _parameters(function: Callable[..., Any]) -> tuple[str, ...] | None:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    is_open = any(each.kind is each.VAR_KEYWORD for each in parameters)
    return None if is_open else tuple(each.name for each in parameters)


def _top_level(value: Any, role: str) -> _Part | None:
    inner = inspect.unwrap(value)
    module = sys.modules.get(getattr(inner, "__module__", None) or "")
    names = getattr(inner, "__globals__", None) or getattr(module, "__dict__", {})
    name = next((name for name, each in names.items() if each is value and name.isidentifier()), None)
    if name is None or (origin := of_file(file := names.get("__file__") or "")) is None:
        return None
    if names.get("__name__") == "__main__" and not _is_safe_to_import(Path(file), name):
        return None
    return _Part(role, [origin], name)


def _is_safe_to_import(script: Path, name: str) -> bool:
    """It has a guard, under which it defines neither the name nor a global that a function reads."""
    text = read_source(script, "script").text
    body = tree.body if (tree := parse_python(text)) else []
    guards = [node for node in body if isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)]
    if not guards:
        return False
    guarded = symtable.symtable("\n".join(map(ast.unparse, guards)), script.name, "exec").get_symbols()
    bound = {each.get_name() for each in guarded if each.is_assigned() or each.is_imported()}
    return bound.isdisjoint({name, *_global_reads(symtable.symtable(text, script.name, "exec"))})


def _global_reads(scope: symtable.SymbolTable) -> Iterator[str]:
    for inner in scope.get_children():
        yield from (each.get_name() for each in inner.get_symbols() if each.is_global())
        yield from _global_reads(inner)
