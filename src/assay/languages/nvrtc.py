"""CUDA source that NVRTC compiles, through torch or through NVIDIA's own bindings."""

from assay.languages import Language

_SOURCE = '''
import torch

SOURCE = """
extern "C" __global__ void twice(const float* x, float* y) {
    int at = blockIdx.x * 128 + threadIdx.x;
    y[at] = x[at] * 2;
}
"""
'''
_WITH_TORCH = """
twice = torch.cuda._compile_kernel(SOURCE, "twice")

def kernel(x):
    y = torch.empty_like(x)
    twice(grid=(len(x), 1, 1), block=(128, 1, 1), args=[x, y])
    return y
"""
_WITH_BINDINGS = """
import ctypes
from cuda.bindings import driver, nvrtc

def checked(result):
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[-1]

program = checked(nvrtc.nvrtcCreateProgram(SOURCE.encode(), b"twice.cu", 0, [], []))
architecture = b"--gpu-architecture=sm_%d%d" % torch.cuda.get_device_capability()
checked(nvrtc.nvrtcCompileProgram(program, 1, [architecture]))
cubin = bytes(checked(nvrtc.nvrtcGetCUBINSize(program)))
checked(nvrtc.nvrtcGetCUBIN(program, cubin))
torch.cuda.synchronize()  # makes the context current
twice = checked(driver.cuModuleGetFunction(checked(driver.cuModuleLoadData(cubin)), b"twice"))

def kernel(x):
    y = torch.empty_like(x)
    arguments = (x.data_ptr(), y.data_ptr()), (ctypes.c_void_p, ctypes.c_void_p)
    stream = driver.CUstream(torch.cuda.current_stream().cuda_stream)
    checked(driver.cuLaunchKernel(twice, len(x), 1, 1, 128, 1, 1, 0, stream, arguments, 0))
    return y
"""


def _log_of_failure(result: tuple[object], program: object, *_: object) -> str | None:
    from cuda.bindings import nvrtc

    if not result[0]:
        return None
    log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    return log.decode(errors="replace").rstrip("\0")


LANGUAGE = Language(
    title="NVRTC",
    modules=["torch.cuda._utils", "cuda.bindings", "cuda.core", "cuda.pathfinder"],
    remedy="Install the CUDA toolkit, or the wheel nvidia-cuda-nvrtc for torch's version of CUDA.",
    compilers=["torch.cuda._utils:_nvrtc_compile", "cuda.bindings.nvrtc:nvrtcCompileProgram"],
    failure_logs={"cuda.bindings.nvrtc:nvrtcCompileProgram": _log_of_failure},
    is_compile_error=lambda error: type(error).__name__ == "NVRTCError",  # from cuda.core
    trials=[_SOURCE + _WITH_TORCH, _SOURCE + _WITH_BINDINGS],
)
