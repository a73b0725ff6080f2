"""TileLang, which compiles through TVM."""

import functools
import inspect
import json
import os
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from assay.languages import Language, Offload

_TRIAL = """
import tilelang
import tilelang.language as T

@tilelang.jit(out_idx=[1])
def double(rows):
    @T.prim_func
    def main(x: T.Tensor((rows, 128), "float32"), y: T.Tensor((rows, 128), "float32")):
        with T.Kernel(rows, threads=128) as row:
            for column in T.Parallel(128):
                y[row, column] = x[row, column] * 2
    return main

def kernel(x):
    return double(len(x))(x)
"""


def _is_from_tracing(error: BaseException) -> bool:
    """`T.prim_func` reads its caller's frames, so it cannot be wrapped as the other compilers are."""
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(name.startswith("tilelang.language.") for name in modules)


def compile_cuda(argument: str) -> bytes:
    """From the CUDA that TileLang generates to a cubin, which is most of its time."""
    given = json.loads(argument)
    Path("tvm_kernels.cu").write_text(given["code"])
    subprocess.run([*given["command"], "-o", "kernels", "tvm_kernels.cu"], check=True, capture_output=True)
    return Path("kernels").read_bytes()


def _offloading_nvcc(offload: Offload, own: Callable[..., bytearray]) -> Callable[..., bytearray]:
    @functools.wraps(own)
    def offloaded(*args: Any, **kwargs: Any) -> bytearray:
        argument = _describe(
            sys.modules[own.__module__], inspect.signature(own).bind(*args, **kwargs).arguments
        )
        result = argument and offload(compile_cuda, argument)
        return bytearray(result) if result else own(*args, **kwargs)  # as with a header of the candidate's

    return offloaded


def _describe(module: Any, given: dict[str, Any]) -> str | None:
    """None for a call that depends on more than its arguments, or that asks for more than the result."""
    architecture, options = given.get("arch"), given.get("options") or []
    is_plain = isinstance(architecture, list) and isinstance(options, list) and "target_format" in given
    has_settings = any(name.startswith("NVCC_") for name in os.environ)
    if not is_plain or has_settings or given.get("path_target") or given.get("verbose"):
        return None
    nvcc, host_compiler = Path(module.get_nvcc_compiler()), module.get_cplus_compiler()
    if not (host_compiler and nvcc.exists()):
        return None
    flags = [f"-ccbin={host_compiler}", f"--{given['target_format']}", "-O3", "-lineinfo"]
    command = [str(nvcc), *flags, *given["arch"], *options]
    return json.dumps({"code": given["code"], "command": command, "installed": nvcc.stat().st_ctime_ns})


def _start_dry_run(capability: int) -> None:
    import torch
    from tilelang.jit.kernel import JITKernel

    def outputs_only(kernel: Any, *inputs: Any) -> Any:
        given = [each for at, each in enumerate(kernel.params) if at not in kernel.out_idx]
        shapes = (
            zip(each.shape, getattr(value, "shape", ()), strict=False)
            for each, value in zip(given, inputs, strict=True)
        )
        sizes = {str(axis): size for shape in shapes for axis, size in shape}  # for symbolic axes
        outputs = [
            torch.empty(
                [sizes.get(str(axis)) or int(axis) for axis in each.shape],
                dtype=each.torch_dtype(),
                device="cuda",
            )
            for each in (kernel.params[at] for at in kernel.out_idx)
        ]
        return outputs[0] if len(outputs) == 1 else outputs

    JITKernel.__call__ = outputs_only


LANGUAGE = Language(
    {"kernelbench": ["tilelang"], "traceset": ["tilelang"]},
    title="TileLang",
    package="tilelang",
    fails_without_gpu=True,
    compilers=[
        "tilelang.jit:JITImpl.compile",
        "tilelang.jit:compile",
        "tilelang.jit:par_compile",
        "tilelang.jit.kernel:JITKernel.__init__",
    ],
    autotuners=[
        "tilelang.autotuner.tuner:AutoTuner.run",
        "tilelang.autotuner.tuner:AutoTuner._benchmark_target",
    ],
    steps=[compile_cuda],
    offloading={"tilelang.contrib.nvcc:compile_cuda": _offloading_nvcc},
    start_dry_run=_start_dry_run,
    is_compile_error=_is_from_tracing,
    slow_imports=["tilelang"],
    modules=["tvm", "tvm_ffi"],
    remedy="Install a tilelang that fits torch's version of CUDA. It also needs nvcc.",
    trials=[_TRIAL],
)
