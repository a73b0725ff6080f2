"""Notices when Python calls the machine code that a candidate has built."""

import ctypes
import mmap
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from types import BuiltinFunctionType, FrameType
from typing import Any
from unittest.mock import patch

import torch

from assay.own_kernels.trace import OwnFiles

Scope = Callable[[str], AbstractContextManager[object]]
"""Surrounds one call of the function of this name."""

_OPERATOR_CALLS = (torch._ops.OpOverload.__call__.__code__, torch._ops.OpOverloadPacket.__call__.__code__)
_TORCH_NAMESPACES = (
    "aten::",
    "prims::",
    "profiler::",
    "inductor::",
    "mkldnn::",
    "mkl::",
    "onednn::",
    "quantized::",
)
_FOREIGN_FUNCTION: Any = ctypes._CFuncPtr  # type: ignore[attr-defined]
_OPEN_LIBRARY = ctypes.CDLL.__init__
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyCFunction_GetFunction", ctypes.pythonapi)
)


class OwnBinaries:
    """The executable parts of the candidate's libraries, as they are loaded now."""

    def __init__(self, own: OwnFiles) -> None:
        lines = (line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines())
        self._spans = [each[0] for each in lines if "x" in each[1] and own.is_written_by_candidate(each[-1])]
        self._ranges = [range(*(int(end, 16) for end in span.split("-"))) for span in self._spans]

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def forget_use(self) -> None:
        """Unmaps their pages. The kernel maps each again when it is run."""
        for each in self._ranges:
            ctypes.CDLL(None).madvise(
                ctypes.c_void_p(each.start), ctypes.c_size_t(len(each)), mmap.MADV_DONTNEED
            )

    def have_run(self) -> bool:
        """Since `forget_use`, by whatever route and in whichever thread."""
        text = "\n" + Path("/proc/self/smaps").read_text()
        return any(
            int(text.partition(f"\n{span} ")[2].partition("Rss:")[2].split(maxsplit=1)[0])
            for span in self._spans
        )

    @contextmanager
    def around_calls(self, scope: Scope) -> Iterator[None]:
        """For this thread's calls of extension functions, of registered operators, and through ctypes."""
        open_scopes: list[tuple[object, AbstractContextManager[object]]] = []

        def hook(frame: FrameType, event: str, function: Any) -> None:
            key = function if event.startswith("c_") else frame
            if event in ("call", "c_call"):
                if not open_scopes and (name := self._name_if_own(frame, function)):
                    open_scopes.append((key, scope(name)))
                    open_scopes[0][1].__enter__()
            elif open_scopes and open_scopes[0][0] is key:
                open_scopes.pop()[1].__exit__(None, None, None)

        def call_foreign(function: Any, *args: Any, **kwargs: Any) -> Any:
            if not self._holds(ctypes.cast(function, ctypes.c_void_p).value):
                return _FOREIGN_FUNCTION.__call__(function, *args, **kwargs)
            with scope(getattr(function, "__name__", "function")):
                return _FOREIGN_FUNCTION.__call__(function, *args, **kwargs)

        def open_library(library: Any, *args: Any, **kwargs: Any) -> None:
            _OPEN_LIBRARY(library, *args, **kwargs)
            stack.enter_context(patch.object(library._FuncPtr, "__call__", call_foreign))

        with ExitStack() as stack:
            for kind in _FOREIGN_FUNCTION.__subclasses__():
                if not kind._flags_ & ctypes._FUNCFLAG_PYTHONAPI:  # type: ignore[attr-defined]
                    stack.enter_context(patch.object(kind, "__call__", call_foreign))
            stack.enter_context(patch.object(ctypes.CDLL, "__init__", open_library))
            stack.callback(sys.setprofile, sys.getprofile())
            sys.setprofile(hook)
            yield

    def _holds(self, address: int | None) -> bool:
        return any((address or 0) in each for each in self._ranges)

    def _name_if_own(self, frame: FrameType, function: object) -> str:
        if isinstance(function, BuiltinFunctionType):
            return function.__name__ if self._holds(_address_of(function)) else ""
        if function is None and frame.f_code in _OPERATOR_CALLS:
            operator = frame.f_locals["self"]
            name = getattr(operator, "_qualified_op_name", None) or operator._schema.name
            in_python = name in torch._library.custom_ops.OPDEFS
            return "" if in_python or is_torchs(name) else str(name)
        return ""


def is_torchs(operator: str) -> bool:
    return operator.startswith(_TORCH_NAMESPACES)
