"""CuTe DSL, the Python front end of CUTLASS."""

import sys

from assay.languages import Language

LANGUAGE = Language(
    {"kernelbench": ["cute"], "tensara": ["cute"], "traceset": ["cute_dsl"]},
    package="cutlass",
    fails_without_gpu=True,
    compilers=[
        "cutlass.base_dsl.dsl:BaseDSL.run_preprocessor",
        "cutlass.base_dsl.dsl:BaseDSL.generate_original_ir",
        "cutlass.base_dsl.dsl:BaseDSL.compile_and_cache",
        "cutlass.base_dsl.compiler:CompileCallable._compile",
    ],
    tensor_adapter=lambda: sys.modules["cutlass"].cute.runtime.from_dlpack,
)
