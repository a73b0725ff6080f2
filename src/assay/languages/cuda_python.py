"""CUDA source that NVRTC compiles through NVIDIA's own bindings."""

from assay.languages import Language

LANGUAGE = Language(package="cuda.bindings", compilers=["cuda.bindings.nvrtc:nvrtcCompileProgram"])
