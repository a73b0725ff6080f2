"""The base of the modes that watch ATen's operators."""

import sys
from types import MethodType

import torch
from torch.utils._python_dispatch import TorchDispatchMode


class OperatorObserver(TorchDispatchMode):
    """Sees calls from C++ too, since they pass through torch's dispatcher."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        if "torch._dynamo" in sys.modules:  # or it would compile this handler, again for every operator
            handler = torch.compiler.disable(type(self).__torch_dispatch__)
            vars(self)["__torch_dispatch__"] = MethodType(handler, self)

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or Dynamo would drop a compiled function, and run it eagerly in all later calls too

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first call would spend seconds on importing the compiler
