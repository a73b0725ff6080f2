"""CuPy's arrays and raw kernels."""

from assay.languages import Language

_TRIAL = '''
import cupy
import torch

SOURCE = """
extern "C" __global__ void twice(const float* x, float* y) {
    int at = blockIdx.x * 128 + threadIdx.x;
    y[at] = x[at] * 2;
}
"""
twice = cupy.RawKernel(SOURCE, "twice")

def kernel(x):
    y = torch.empty_like(x)
    twice((len(x),), (128,), (cupy.from_dlpack(x), cupy.from_dlpack(y)))
    return y
'''

LANGUAGE = Language(
    title="CuPy",
    package="cupy",
    fails_without_gpu=True,
    compilers=["cupy.cuda.compiler:_compile_module_with_cache"],
    modules=["cupy_backends"],
    slow_imports=["cupy"],
    remedy="Install cupy-cuda13x or cupy-cuda12x, to match torch's CUDA. It also needs NVRTC.",
    trials=[_TRIAL],
)
