"""CuTe DSL, the Python front end of CUTLASS."""

import functools
import inspect
import json
import os
import sys
from collections.abc import Callable
from typing import Any

from assay.languages import Language, Offload

_REPORTS = (
    "enable_debug_info",
    "warnings_filter",
    "remark_output",
    "collect_compiler_diagnostics",
    "warnings_as_errors",
)
_UNSHARED_PIPELINE_OPTIONS = "/", "dump", "line-info=true", "assertions=true"
_NO_PASSES = "builtin.module()"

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


def lower(argument: str) -> bytes:
    """From the traced module to one with a cubin in it, which is most of a large kernel's time."""
    from cutlass._mlir import ir, passmanager

    pipeline, text = json.loads(argument)
    with ir.Context():
        module, passes = ir.Module.parse(text), passmanager.PassManager.parse(pipeline)
        passes.enable_verifier(False)
        passes.run(module.operation)
        return str(module.operation.get_asm(print_generic_op_form=True)).encode()


def _offloading_passes(offload: Offload, own: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(own)
    def offloaded(compiler: Any, module: Any, pipeline: str, *args: Any, **kwargs: Any) -> Any:
        from cutlass._mlir import ir

        # Source lines would put the candidate's folder into the key, and reports would stay in the step.
        if not any(map(kwargs.get, _REPORTS)) and not any(map(pipeline.count, _UNSHARED_PIPELINE_OPTIONS)):
            text = module.operation.get_asm(print_generic_op_form=True)
            if result := offload(lower, json.dumps([pipeline, text])):
                _replace_contents(module, ir.Module.parse(result.decode(), module.context))
                pipeline = _NO_PASSES
        return own(compiler, module, pipeline, *args, **kwargs)

    return offloaded


def _replace_contents(module: Any, lowered: Any) -> None:
    """The passes would have changed it in place."""
    for operation in reversed(list(module.body.operations)):
        operation.erase()
    for operation in list(lowered.body.operations):
        module.body.append(operation)
    attributes = lowered.operation.attributes
    for each in map(attributes.__getitem__, range(len(attributes))):
        module.operation.attributes[each.name] = each.attr


def _start_dry_run(capability: int) -> None:
    os.environ["CUTE_DSL_ARCH"] = f"sm_{capability}{'a' * (capability >= 90)}"
    from cutlass.base_dsl.jit_executor import JitCompiledFunction
    from cutlass.cutlass_dsl.cuda_jit_executor import CudaDialectJitCompiledFunction

    for kind in (JitCompiledFunction, CudaDialectJitCompiledFunction):
        kind.__call__ = kind.run_compiled_program = lambda *_, **__: None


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
    steps=[lower],
    step_imports=["cutlass"],
    offloading={"cutlass.base_dsl.compiler:Compiler.compile": _offloading_passes},
    start_dry_run=_start_dry_run,
    tensor_adapter=_tensor_adapter,
    compile_once=_compile_once,
    slow_imports=["cutlass", "cutlass.cute"],
    remedy="Install nvidia-cutlass-dsl, with the extra cu13 if torch uses CUDA 13.",
    trials=[_TRIAL],
)
