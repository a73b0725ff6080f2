"""Counts a problem's FLOPs, and measures the device's peak bandwidth and FLOP rate."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import flop_registry

from assay.targets.target import Target

_COPIED_BYTES = {"cuda": 1 << 30, "cpu": 256 << 20}
_MATRIX_SIZE = {"cuda": 8192, "cpu": 1024}
_TRIES = 3
# FLOPs for each element of the first argument.
_FUSED = {
    **dict.fromkeys(("sum", "mean", "prod", "amax", "amin", "max", "min", "argmax", "argmin"), 1),
    **dict.fromkeys(("cumsum", "cumprod", "mv", "dot", "linalg_vector_norm"), 2),
    **dict.fromkeys(
        ("var", "std", "var_mean", "_softmax", "_log_softmax", "logsumexp", "_fused_rms_norm"), 4
    ),
    **dict.fromkeys(("native_layer_norm", "native_group_norm", "native_batch_norm", "cudnn_batch_norm"), 7),
}


class FlopCount(TorchDispatchMode):
    """Counts matmuls and convolutions by torch's formulas, and one FLOP for each pointwise element."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.flops = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        packet = getattr(func, "overloadpacket", None)
        if packet in flop_registry:
            self.flops += flop_registry[packet](*args, **(kwargs or {}), out_val=result)
        elif torch.Tag.pointwise in getattr(func, "tags", ()) and packet is not torch.ops.aten.clone:
            self.flops += tree_leaves(result)[0].numel()
        elif packet and packet.__name__ in _FUSED:
            self.flops += _FUSED[packet.__name__] * args[0].numel()
        return result


def peak_bytes_per_s(target: Target) -> float:
    size = min(_COPIED_BYTES[target.device.type], target.memory_bytes()[0] // 4)
    source, copy = (torch.ones(size // 4, device=target.device) for _ in range(2))
    return 2 * source.nbytes / _least_seconds(lambda: copy.copy_(source), target)


def peak_flops_per_s(target: Target, dtype: torch.dtype) -> float:
    size = _MATRIX_SIZE[target.device.type]
    matrix = torch.randn(size, size, device=target.device).to(dtype)
    return 2 * size**3 / _least_seconds(lambda: matrix @ matrix, target)


def _least_seconds(action: Callable[[], object], target: Target) -> float:
    repeats = 4 if target.device.type == "cuda" else 1  # so that the launch and the wait count for little
    least = math.inf
    for _ in range(1 + _TRIES):
        target.synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            action()
        target.synchronize()
        least = min(least, (time.perf_counter() - start) / repeats)
    return least
