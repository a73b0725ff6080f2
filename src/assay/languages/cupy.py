"""CuPy's arrays and raw kernels."""

from assay.languages import Language

LANGUAGE = Language(
    package="cupy", fails_without_gpu=True, compilers=["cupy.cuda.compiler:_compile_module_with_cache"]
)
