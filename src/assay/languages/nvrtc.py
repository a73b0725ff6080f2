"""CUDA source that NVRTC compiles through `torch.cuda._compile_kernel`."""

from assay.languages import Language

LANGUAGE = Language(compilers=["torch.cuda._utils:_nvrtc_compile"])
