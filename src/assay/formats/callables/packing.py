"""Pickles a callable with all that it needs in a process that has never run the caller's code."""

import base64
import dis
import functools
import hashlib
import inspect
import io
import marshal
import operator
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import torch
from torch._library.custom_ops import CustomOpDef
from torch._ops import OpOverload, OpOverloadPacket, _OpNamespace

from assay.checks.model_state.parameters import tensors_of
from assay.errors import UsageError
from assay.formats.callables import binaries, manifest, operators, tensors, wrappers
from assay.formats.callables.excerpts import Excerpts, signature_names
from assay.formats.callables.loading import Unpickler, generator, imported, with_file
from assay.formats.callables.origins import Origin, Origins
from assay.text import one_line, shortened

Reduction = tuple[Any, ...]

_UNPICKLER = object()
"""Stands for the `Unpickler` in a pickle."""
_SUBJECTS = {"reference": "The reference", "kernel": "The candidate", "inputs": "`inputs`"}
_CLASS_ID = re.compile(r"[0-9a-f]{32}")


@dataclass(frozen=True)
class Pack:
    files: dict[str, str]
    imports: list[Origin]
    tensors: list[torch.Tensor]
    has_weights: bool
    has_state: bool
    """It holds tensors or operators, which importing its file might not give again."""


def pack(value: object, role: str, origins: Origins, excerpts: Excerpts) -> Pack:
    """Raises UsageError if it cannot travel."""
    stream = io.BytesIO()
    pickler = _Pickler(stream, origins, excerpts)
    try:
        pickler.dump_with_needs(value)
    except operators.UnknownProvider as error:
        raise UsageError(
            f"{_SUBJECTS[role]} uses the operator {error}, whose functions cannot be read back from "
            "torch.library.Library. Define it with torch.library.custom_op, or in a file that you import."
        ) from None
    except Exception as error:
        remedy = "Create it inside the function, or move both into a Python file and import the function."
        cause = shortened(one_line(str(error)), 200)
        culprit = pickler.culprit()
        raise UsageError(
            f"{_SUBJECTS[role]} cannot be sent to the sandbox: {culprit} ({cause}). {remedy}"
        ) from error
    table, spans = tensors.tabulate(pickler.tensors)
    _check_size(role, sum(table.span_bytes) + stream.tell() + sum(map(len, pickler.binaries.values())))
    contents = {
        manifest.pickle_file(role): pickle.dumps(table) + stream.getvalue(),
        manifest.tensors_file(role): tensors.contents(spans),
        **pickler.binaries,
    }
    return Pack(
        files={name: base64.b64encode(content).decode() for name, content in contents.items()},
        imports=list(pickler.imports),
        tensors=pickler.tensors,
        has_weights=any(module.state_dict() for module in pickler.modules),
        has_state=bool(pickler.tensors or pickler.needs),
    )


def _check_size(role: str, size: int) -> None:
    if size > manifest.MAX_BYTES:
        remedy = (
            "Give a function that draws the tensors."
            if role == "inputs"
            else "Make its large tensors arguments, and give a function that draws them as `inputs`."
        )
        limit = f"and at most {manifest.MAX_BYTES >> 20} MiB can be sent to the sandbox"
        raise UsageError(f"{_SUBJECTS[role]} holds {-(-size >> 20):,} MiB, {limit}. {remedy}")


@dataclass(eq=False)
class _Call:
    """Is unpickled as the result of this call."""

    function: Any
    arguments: tuple[Any, ...]

    def __reduce__(self) -> Reduction:
        return self.function, self.arguments


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, origins: Origins, excerpts: Excerpts) -> None:
        super().__init__(stream)
        self.tensors: list[torch.Tensor] = []
        self.modules: list[torch.nn.Module] = []
        self.binaries: dict[str, bytes] = {}
        self.imports: dict[Origin, None] = {}
        self.needs: list[object] = []
        """They register the operators that functions reach by name."""
        self._origins, self._excerpts, self._operators = origins, excerpts, operators.Operators()
        self._namespaces: dict[int, _Call] = {}
        self._labels: dict[int, str] = {}
        self._latest: object = None

    def dump_with_needs(self, value: object) -> None:
        self.dump(value)
        done = 0
        while more := self.needs[done:]:
            done += len(more)
            self.dump(("needs", more))
        inner = {id(child) for module in self.modules for child in module.children()}
        outermost = [module for module in self.modules if id(module) not in inner]
        owned = {id(tensor) for module in outermost for _, tensor, _ in tensors_of(module)}
        self.dump(("holds", outermost, [each for each in self.tensors if id(each) not in owned]))

    def culprit(self) -> str:
        label = self._labels.get(id(self._latest), "an object")
        return f"{label}, of type {type(self._latest).__name__}, cannot be pickled"

    def persistent_id(self, value: object) -> str | None:
        return "unpickler" if value is _UNPICKLER else None

    def reducer_override(self, value: Any) -> Any:
        self._latest = value
        if isinstance(value, CodeType):
            return self._code(value)
        if isinstance(value, OpOverload | OpOverloadPacket | _OpNamespace | CustomOpDef):
            return self._operator(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if wrapper := wrappers.unwrap(value):
            return self._by_name(value, wrapper.wrapped) or (wrapper.decorator, (wrapper.wrapped,))
        if isinstance(value, FunctionType | BuiltinFunctionType | type):
            return self._definition(value)
        return self._instance(value)

    def _instance(self, value: Any) -> Any:
        if type(value) in (torch.Tensor, torch.nn.Parameter) and _is_dense(value):
            self.tensors.append(value)
            is_parameter = isinstance(value, torch.nn.Parameter)
            number = len(self.tensors) - 1
            return Unpickler.tensor, (_UNPICKLER, number, is_parameter, value.requires_grad, vars(value))
        if isinstance(value, torch.device) and value.type == "cuda":  # a worker sees only its own GPU
            return Unpickler.device, (_UNPICKLER,)
        if isinstance(value, torch.Generator):  # its state must stay on the CPU
            return generator, (str(value.device), value.get_state().tolist())
        for name, each in getattr(value, "__dict__", {}).items():
            self._labels.setdefault(id(each), f"`{type(value).__name__}.{name}`")
        if isinstance(value, torch.nn.Module) and not isinstance(value, torch.jit.ScriptModule):
            self.modules.append(value)
            if wrapper := wrappers.unwrap(value._compiled_call_impl):
                state = value.__getstate__(), wrapper.decorator
                return object.__new__, (type(value),), state, None, None, wrappers.compile_in_place
        return NotImplemented

    def _code(self, code: CodeType) -> Reduction:
        is_installed = Path(code.co_filename).is_absolute() and self._origins.is_installed(code.co_filename)
        file = code.co_filename if is_installed else self._excerpts.add(code)
        # Later versions of marshal depend on reference counts, and so would the candidate's hash.
        return Unpickler.code, (_UNPICKLER, marshal.dumps(with_file(code, ""), 2), file)

    def _module(self, module: ModuleType) -> Any:
        file, name = binaries.file_of(module), module.__name__
        if module is torch.ops:
            return imported, ("torch", "ops")
        if file and "." not in name and not self._origins.is_installed(file):
            return binaries.load_extension, (self._binary(Path(file)), name)
        if origin := self._importable.of(vars(module)):
            self.imports[origin] = None
            return imported, (origin.module,)
        with _by_value(module):
            return cloudpickle.Pickler.dispatch_table[ModuleType](module)

    @functools.cached_property
    def _importable(self) -> Origins:
        """For a module that is needed whole."""
        return Origins(imports_callers=True)

    def _binary(self, path: Path) -> _Call:
        content = path.read_bytes()
        name = f"extension-{hashlib.sha256(content).hexdigest()[:16]}.so.b64"
        self.binaries[name] = content
        return _Call(Unpickler.binary, (_UNPICKLER, name))

    def _by_name(self, value: object, named: Any) -> Reduction | None:
        """If importing the module of `named` gives `value` under that one's name."""
        module = sys.modules.get(getattr(named, "__module__", None) or "")
        with suppress(AttributeError):
            is_there = module and operator.attrgetter(named.__qualname__)(module) is value
            if is_there and (origin := self._origins.of(vars(module))):
                self.imports[origin] = None
                return imported, (origin.module, named.__qualname__)
        return None

    def _definition(self, value: Any) -> Any:
        extension = None if isinstance(value, FunctionType) else binaries.extension_of(value)
        if extension and not self._origins.is_installed(str(extension.__file__)):
            return getattr, (extension, value.__name__)
        module = sys.modules.get(value.__module__ or "")
        origin = self._origins.of(vars(module)) if module else None
        if origin and origin.folder and (reduction := self._by_name(value, value)):
            return reduction
        if isinstance(value, BuiltinFunctionType):
            return NotImplemented
        with _by_value(None if origin else module):
            reduction = super().reducer_override(value)
        if reduction is NotImplemented:
            return reduction
        if isinstance(value, FunctionType):
            return self._function(value, reduction)
        # By this random id, cloudpickle would reuse a class and replace its methods.
        arguments = (
            None if type(each) is str and _CLASS_ID.fullmatch(each) else each for each in reduction[1]
        )
        return reduction[0], tuple(arguments), *reduction[2:]

    def _function(self, function: FunctionType, reduction: Reduction) -> Reduction:
        """Cloudpickle's reduction, with other globals."""
        make, (code, _, *arguments), (attributes, slots), *rest = reduction
        theirs, used = function.__globals__, slots["__globals__"]
        if origin := self._origins.of(theirs):  # a closure from a library, whose globals are there already
            self.imports[origin], used = None, {}
            namespace = _Call(vars, (_Call(imported, (origin.module,)),))
        else:
            used |= {name: theirs[name] for name in signature_names(code) if name in theirs}
            place = len(self._namespaces), self._excerpts.add(code), theirs.get("__package__")
            namespace = self._namespaces.setdefault(
                id(theirs), _Call(Unpickler.namespace, (_UNPICKLER, *place))
            )
            self._note_names(code)
        for name, value in (*used.items(), *_closure(function)):
            self._labels[id(value)] = f"`{name}` in {function.__name__}"
        return make, (code, namespace, *arguments), (attributes, slots | {"__globals__": used}), *rest

    def _note_names(self, code: CodeType) -> None:
        """Of the modules that it imports, and the operators that it looks up, when it is called."""
        steps = [step for each in _with_inner(code) for step in dis.get_instructions(each)]
        modules = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
        members = [step.argval for step in steps if step.opname == "IMPORT_FROM"]
        for name in (*modules, *(f"{module}.{member}" for module in modules for member in members)):
            self.imports[Origin(name)] = None
        names = dict.fromkeys(name for each in _with_inner(code) for name in each.co_names)
        if "ops" in names:
            self.needs += self._providers(self._operators.named_in(names))

    def _operator(self, value: Any) -> Reduction:
        if isinstance(value, CustomOpDef):
            return self._by_name(value, operators.author(value)) or operators.reduce_definition(value)
        if isinstance(value, _OpNamespace):
            path, found = value.name, self._operators.in_namespace(value.name)
        else:
            path = str(value)
            found = ["::".join(path.split(".")[:2])]
        providers = self._providers(found)
        self.needs += providers
        return operators.find, (path, *providers)

    def _providers(self, names: list[str]) -> list[object]:
        found = dict.fromkeys(provider for name in names for provider in self._operators.providers(name))
        return [self._library(each) if isinstance(each, Path) else each for each in found]

    def _library(self, path: Path) -> _Call:
        is_installed = self._origins.is_installed(path)
        return _Call(binaries.load_library, (path if is_installed else self._binary(path),))


@contextmanager
def _by_value(module: ModuleType | None) -> Iterator[None]:
    is_needed = module and sys.modules.get(module.__name__) is module
    if not (module and is_needed) or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not (tensor.is_quantized or tensor.is_meta or tensor.is_nested)


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in filter(inspect.iscode, code.co_consts):
        yield from _with_inner(each)


def _closure(function: FunctionType) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # it is still empty
            yield name, cell.cell_contents
