"""Opens what `packing` has stored, in the process that is to run it."""

import base64
import functools
import importlib
import io
import marshal
import pickle
import sys
import types
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from assay.checks.model_state.parameters import tensors_of
from assay.formats.callables import manifest
from assay.formats.program import FunctionModule


class Contents(NamedTuple):
    value: Any
    modules: list[torch.nn.Module]
    """The outermost that it holds."""
    tensors: list[torch.Tensor]
    """Those that it holds outside any module."""


class Packed:
    """An object in the files beside `file`."""

    def __init__(self, file: str, role: str) -> None:
        self.folder, self.role = Path(file).parent, role
        self._contents: Contents | None = None

    def value(self, device: str | None = None) -> Any:
        """The same object each time."""
        self._contents = self._contents or self._load(device)
        return self._contents.value

    def module(self, device: str | None = None) -> torch.nn.Module:
        """With weights of its own each time, since the checks change them."""
        contents = self._contents or self._load(device)
        if not (contents.modules or contents.tensors):
            self._contents = contents  # and with it whatever it compiles
        is_whole = contents.modules == [contents.value] and not contents.tensors
        return contents.modules[0] if is_whole else Closure(*contents)

    def model_class(self) -> Callable[..., torch.nn.Module]:
        """For the formats that construct a model. What is no class has been constructed already."""
        value = self._load(None).value
        return value if isinstance(value, type) else lambda *_: self.module()

    def _load(self, device: str | None) -> Contents:
        unpickler = Unpickler(self, device or ("cuda" if torch.cuda.is_available() else "cpu"))
        value = unpickler.load()
        while (held := unpickler.load())[0] == "needs":
            pass
        return Contents(value, *held[1:])


class Closure(FunctionModule):
    """Shows the tensors that a function holds as a module's, so that they are cast and probed."""

    def __init__(
        self,
        function: Callable[..., object],
        modules: Sequence[torch.nn.Module],
        tensors: Sequence[torch.Tensor],
    ) -> None:
        torch.nn.Module.__init__(self)
        vars(self)["function"] = function
        for first in modules[:1]:  # its weights keep their names, by which they are matched
            self._parameters.update(first._parameters)
            self._buffers.update(first._buffers)
            self._modules.update(first._modules)
            vars(self).update({name: each for name, each in vars(first).items() if torch.is_tensor(each)})
        for number, held in enumerate([*modules[1:], *tensors]):
            setattr(self, f"captured_{number}", held)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        # Torch would put new tensors in their place, and the function would keep the old.
        for name, tensor, kind in tensors_of(self):
            if kind != "parameter" and "." not in name:
                tensor.data = fn(tensor.detach())
        return torch.nn.Module._apply(self, fn, recurse)


class Unpickler(pickle.Unpickler):
    """The pickle calls its public methods."""

    def __init__(self, packed: Packed, device: str) -> None:
        self._folder, self._role, self._device = packed.folder, packed.role, device
        stream = io.BytesIO(self.read(manifest.pickle_file(packed.role)))
        data = manifest.tensors_file(packed.role)  # a dry run does not get it
        self._tensors = pickle.load(stream).restore(
            self.read(data) if (self._folder / data).exists() else None, device
        )
        super().__init__(stream)

    def persistent_load(self, _: object) -> "Unpickler":
        return self

    def read(self, name: str) -> bytes:
        return base64.b64decode((self._folder / name).read_bytes())

    def device(self) -> torch.device:
        return torch.empty(0, device=self._device).device

    def tensor(self, number: int, is_parameter: bool, requires_grad: bool, attributes: Any) -> torch.Tensor:
        tensor: torch.Tensor = self._tensors[number]
        tensor = torch.nn.Parameter(tensor, requires_grad) if is_parameter else tensor
        vars(tensor).update(attributes)
        return tensor

    def code(self, marshalled: bytes, file: str) -> types.CodeType:
        return with_file(marshal.loads(marshalled), str(self._folder / file))

    def namespace(self, number: int, file: str, package: str | None) -> dict[str, Any]:
        """A real module's, since torch.compile looks a function's globals up by their module's name."""
        module = types.ModuleType(f"assay_{self._role}_globals_{number}")
        module.__file__, module.__package__ = str(self._folder / file), package
        sys.modules[module.__name__] = module
        return vars(module)

    def binary(self, name: str) -> Path:
        path = self._folder / name.removesuffix(".b64")
        if not path.exists():  # writing over a loaded library would crash the process
            path.write_bytes(self.read(name))
        return path


def imported(module: str, name: str = "") -> Any:
    return functools.reduce(getattr, filter(None, name.split(".")), importlib.import_module(module))


def with_file(code: types.CodeType, file: str) -> types.CodeType:
    inner = (with_file(each, file) if isinstance(each, types.CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(inner))


def generator(device: str, state: list[int]) -> torch.Generator:
    return torch.Generator(device).set_state(torch.tensor(state, dtype=torch.uint8, device="cpu"))
