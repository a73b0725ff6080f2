"""Triton, which compiles a kernel at its first call."""

from assay.languages import Language

LANGUAGE = Language(
    {"kernelbench": ["triton"], "traceset": ["triton"]},
    package="triton",
    fails_without_gpu=True,
    compilers=["triton.compiler.compiler:compile", "triton.runtime.build:compile_module_from_src"],
    autotuners=["triton.runtime.autotuner:Autotuner._bench"],
    is_compile_error=lambda error: type(error).__module__.startswith("triton.compiler"),
    slow_imports=["triton", "triton.language", "triton.compiler"],
    cache_variable="TRITON_CACHE_DIR",
)
