"""Finds what has registered an operator of `torch.ops`, so that a worker can register it too."""

import functools
import inspect
import mmap
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch._library.custom_ops import OPDEFS, CustomOpDef

from assay.formats.callables import binaries

Provider = ModuleType | CustomOpDef | Path
"""A module to import, a definition in Python, or a library to load."""

_TORCH_FOLDER = Path(torch.__file__).parent
_REGISTRARS = ("torch.library", "torch._library")
_REGISTERING_SYMBOLS = (b"N5torch7Library", b"aoti_torch_library_")  # in the C++ and the stable ABI
_defined: dict[str, tuple[object, CustomOpDef]] = {}


class UnknownProvider(Exception):
    pass


class Operators:
    def named_in(self, names: Collection[str]) -> list[str]:
        """Those that code with these names may reach as `torch.ops.namespace.name`."""
        found = ((space, name) for space in names for name in self._by_namespace.get(space, ()))
        return [f"{space}::{name}" for space, name in found if name in names]

    def in_namespace(self, namespace: str) -> list[str]:
        return [f"{namespace}::{name}" for name in self._by_namespace.get(namespace, ())]

    def providers(self, operator: str) -> list[Provider]:
        namespace, _, name = operator.partition("::")
        if namespace in ("aten", "prim", "prims"):
            return []
        if operator in OPDEFS:
            return [OPDEFS[operator]]
        overloads = (each for each in self._overloads if each.partition(".")[0] == operator)
        table = "".join(map(torch._C._dispatch_dump, overloads))
        places = dict.fromkeys(re.findall(r"registered at (.+?):\d+", table))
        in_python = [place for place in places if place.endswith(".py") or place.startswith("<")]
        found: list[Provider] = [] if operator in torch.library._defs else [*self._binaries(namespace, name)]
        modules = [self._modules_by_file.get(place) for place in in_python]
        # torch.library's own functions name themselves as the place.
        found += [each for each in modules if each and not each.__name__.startswith(_REGISTRARS)]
        package = sys.modules.get(namespace)
        if package and not any(isinstance(each, ModuleType) for each in found) and (found or in_python):
            found.append(package)
        if operator in torch.library._defs and not found:
            raise UnknownProvider(operator)
        return found

    def _binaries(self, namespace: str, name: str) -> Iterator[Provider]:
        """The dispatcher knows only their source files, but their own text holds the operator's name."""
        for file, provider in self._loaded_binaries.items():
            with (
                suppress(OSError, ValueError),
                Path(file).open("rb") as binary,
                mmap.mmap(binary.fileno(), 0, access=mmap.ACCESS_READ) as text,
            ):
                has_name = all(text.find(word.encode()) >= 0 for word in (f"{namespace}\0", name))
                if has_name and any(text.find(symbol) >= 0 for symbol in _REGISTERING_SYMBOLS):
                    yield provider

    @functools.cached_property
    def _loaded_binaries(self) -> dict[str, Provider]:
        found: dict[str, Provider] = {file: self._loader_of(file) for file in torch.ops.loaded_libraries}
        found |= {str(binaries.file_of(each)): each for each in binaries.extensions()}
        return {file: found[file] for file in sorted(found) if not Path(file).is_relative_to(_TORCH_FOLDER)}

    def _loader_of(self, library: str) -> Provider:
        """A package that holds a library is taken to load it."""
        packages = (self._modules_by_file.get(str(each / "__init__.py")) for each in Path(library).parents)
        return next(filter(None, packages), Path(library))

    @functools.cached_property
    def _modules_by_file(self) -> dict[object, ModuleType]:
        modules = (each for each in list(sys.modules.values()) if type(each) is ModuleType)
        return {vars(each).get("__file__"): each for each in modules if each.__name__ != "__main__"}

    @functools.cached_property
    def _overloads(self) -> list[str]:
        return sorted(torch._C._dispatch_get_all_op_names())

    @functools.cached_property
    def _by_namespace(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for operator in dict.fromkeys(each.partition(".")[0] for each in self._overloads):
            namespace, _, name = operator.partition("::")
            found[namespace].append(name)
        return dict(found)


def find(path: str, *_providers: object) -> Any:
    """Unpickling the providers has registered it."""
    return functools.reduce(getattr, path.split("."), torch.ops)


def author(definition: CustomOpDef) -> Any:
    """The function that was decorated. `triton_op` wraps it once more."""
    function = definition._init_fn
    is_wrapped = getattr(function, "__module__", None) == "torch._library.triton"
    return inspect.getclosurevars(function).nonlocals["fn"] if is_wrapped else function


def reduce_definition(definition: CustomOpDef) -> tuple[Any, ...]:
    """Its functions are its state, since they may refer to it."""
    kernels = {
        device: inspect.getclosurevars(inspect.unwrap(kernel)).nonlocals["fn"]
        for device, kernel in definition._backend_fns.items()
    }
    names = ("_init_fn", "_abstract_fn", "_backward_fn", "_setup_context_fn")
    state = kernels, {name: getattr(definition, name) for name in names}, definition._torch_dispatch_fns
    tags = tuple(tag.name for tag in definition._tags or ())
    return (
        _define,
        (definition._qualname, definition._schema, tags, (*kernels,)),
        state,
        None,
        None,
        _implement,
    )


def _define(operator: str, schema: str, tags: tuple[str, ...], devices: object) -> CustomOpDef:
    """Defining it again would leave the earlier copies with an operator that no longer exists."""
    key, (namespace, _, name) = (schema, tags, devices), operator.partition("::")
    if operator not in _defined or _defined[operator] != (key, OPDEFS.get(operator)):
        known = [getattr(torch.Tag, tag) for tag in tags]
        _defined[operator] = key, CustomOpDef(namespace, name, schema, _define, known)
    return _defined[operator][1]


def _implement(definition: CustomOpDef, state: tuple[dict[Any, Callable[..., Any]], ...]) -> None:
    kernels, functions, under_modes = state
    vars(definition).update(functions)
    for device, kernel in kernels.items():
        definition.register_kernel(device, kernel)
    for mode, rule in under_modes.items():
        definition.register_torch_dispatch(mode, rule)
