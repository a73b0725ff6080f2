"""TileLang, which compiles through TVM."""

import traceback

from assay.languages import Language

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
    is_compile_error=_is_from_tracing,
    slow_imports=["tilelang"],
    cache_variable="TILELANG_CACHE_DIR",
    modules=["tvm", "tvm_ffi"],
    remedy="Install a tilelang that fits torch's version of CUDA. It also needs nvcc.",
    trials=[_TRIAL],
)
