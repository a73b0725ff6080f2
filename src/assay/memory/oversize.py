"""Refuses an oversized tensor before it is allocated. Linux would overcommit, and fail later."""

import math
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from assay.errors import ProblemError

_COPIES = 2  # one as generated, and one in the arena
_FACTORIES = {torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn, torch.randint}


def check_fits(needed_bytes: int, memory_bytes: int, what: str) -> None:
    if _COPIES * needed_bytes > memory_bytes:
        raise ProblemError(
            f"{what} would take {needed_bytes / 2**30:,.1f} GiB. Judging needs twice that, "
            f"and the device has {memory_bytes / 2**30:,.1f} GiB."
        )


class RefusingOversize(TorchFunctionMode):
    def __init__(self, memory_bytes: int) -> None:
        super().__init__()
        self._memory_bytes = memory_bytes

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORIES:
            size = kwargs.get("size", next((arg for arg in args if isinstance(arg, list | tuple)), args))
            if all(isinstance(part, int) for part in size):
                itemsize = (kwargs.get("dtype") or torch.get_default_dtype()).itemsize
                check_fits(math.prod(size) * itemsize, self._memory_bytes, f"A tensor of size {list(size)}")
        return func(*args, **kwargs)
