"""C++ and CUDA, with NVIDIA's C++ libraries."""

from assay.languages import Language

# The builder tries its own compilers. This is for a candidate that runs nvcc itself.
_TRIAL = '''
import ctypes
import pathlib
import subprocess
import torch

SOURCE = """
__global__ void twice(const float* x, float* y) {
    int at = blockIdx.x * 128 + threadIdx.x;
    y[at] = x[at] * 2;
}
extern "C" void launch(const float* x, float* y, int rows) { twice<<<rows, 128>>>(x, y); }
"""
pathlib.Path("twice.cu").write_text(SOURCE)
architecture = "-arch=sm_%d%d" % torch.cuda.get_device_capability()
command = ["nvcc", architecture, "-shared", "-Xcompiler", "-fPIC", "twice.cu", "-o", "twice.so"]
subprocess.run(command, check=True, capture_output=True)
library = ctypes.CDLL(str(pathlib.Path("twice.so").absolute()))

def kernel(x):
    y = torch.empty_like(x)
    library.launch(ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(y.data_ptr()), len(x))
    return y
'''

LANGUAGE = Language(
    {"kernelbench": ["cuda"], "traceset": ["cuda_cpp", "cudnn", "cublas", "cpp", "cuda"]},
    title="C++ and CUDA",
    is_compiled=True,
    programs=["nvcc"],
    remedy="Install the CUDA toolkit, and put nvcc on the path.",
    trials=[_TRIAL],
)
