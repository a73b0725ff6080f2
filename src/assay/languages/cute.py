"""CuTe DSL, the Python front end of CUTLASS."""

import sys

from assay.languages import Language

LANGUAGE = Language(
    {"kernelbench": ["cute"], "tensara": ["cute"], "traceset": ["cute_dsl"]},
    package="cutlass",
    fails_without_gpu=True,
    tensor_adapter=lambda: sys.modules["cutlass"].cute.runtime.from_dlpack,
)
