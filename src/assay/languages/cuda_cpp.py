"""C++ and CUDA, with NVIDIA's C++ libraries."""

from assay.languages import Language

LANGUAGE = Language(
    {"kernelbench": ["cuda"], "traceset": ["cuda_cpp", "cutlass", "cudnn", "cublas", "cpp", "cuda"]},
    is_compiled=True,
)
