"""CUDA source that PyCUDA compiles and launches."""

from assay.languages import Language

LANGUAGE = Language(title="PyCUDA", remedy="Install pycuda.", package="pycuda", fails_without_gpu=True)
