"""CuTe DSL, the Python front end of CUTLASS."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from assay.languages import Language

_TRIAL = """
import cutlass.cute as cute
import torch
from cutlass.cute.runtime import from_dlpack

@cute.kernel
def double(x: cute.Tensor, y: cute.Tensor):
    row, column = cute.arch.block_idx()[0], cute.arch.thread_idx()[0]
    y[row, column] = x[row, column] * 2

@cute.jit
def launch(x: cute.Tensor, y: cute.Tensor):
    double(x, y).launch(grid=(x.shape[0], 1, 1), block=(128, 1, 1))

compiled = {}

def kernel(x):
    y = torch.empty_like(x)
    tensors = from_dlpack(x), from_dlpack(y)
    if x.shape not in compiled:
        compiled[x.shape] = cute.compile(launch, *tensors)
    compiled[x.shape](*tensors)
    return y
"""


def _tensor_adapter() -> Callable[[Any], object]:
    # Tensara promises this alignment, and vector loads do not compile without it.
    return functools.partial(sys.modules["cutlass"].cute.runtime.from_dlpack, assumed_align=16)


def _compile_once(function: Callable[..., object]) -> Callable[..., object]:
    """Once for each set of layouts and constants."""
    cute = sys.modules["cutlass"].cute
    if not any(name.startswith("_dsl_") for name in getattr(function, "__dict__", ())):  # it lacks @cute.jit
        return function
    parameters = inspect.signature(function).parameters.values()
    constants = {at for at, each in enumerate(parameters) if "Constexpr" in str(each.annotation)}
    compiled: dict[object, Callable[..., object]] = {}

    def call(*values: Any) -> object:
        key = tuple(
            (each.shape, each.stride) if isinstance(each, cute.Tensor) else each if at in constants else None
            for at, each in enumerate(values)
        )
        if key not in compiled:
            compiled[key] = cute.compile(function, *values)
        return compiled[key](*(each for at, each in enumerate(values) if at not in constants))

    return call


LANGUAGE = Language(
    {"kernelbench": ["cute"], "tensara": ["cute"], "traceset": ["cute_dsl"]},
    title="CuTe DSL",
    package="cutlass",
    fails_without_gpu=True,
    compilers=[
        "cutlass.base_dsl.dsl:BaseDSL.run_preprocessor",
        "cutlass.base_dsl.dsl:BaseDSL.generate_original_ir",
        "cutlass.base_dsl.dsl:BaseDSL.compile_and_cache",
        "cutlass.base_dsl.compiler:CompileCallable._compile",
    ],
    tensor_adapter=_tensor_adapter,
    compile_once=_compile_once,
    slow_imports=["cutlass", "cutlass.cute"],
    cache_variable="CUTE_DSL_CACHE_DIR",
    remedy="Install nvidia-cutlass-dsl, with the extra cu13 if torch uses CUDA 13.",
    trials=[_TRIAL],
)
