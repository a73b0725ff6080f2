"""ThunderKittens, a library of CUDA headers."""

from assay.languages import Language

LANGUAGE = Language({"kernelbench": ["thunderkittens"]}, is_compiled=True)
