"""CUDA source that PyCUDA compiles and launches."""

from assay.languages import Language

LANGUAGE = Language(package="pycuda", fails_without_gpu=True)
