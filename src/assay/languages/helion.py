"""Helion, which generates Triton and searches for its configuration."""

import os

from assay.languages import Language

LANGUAGE = Language(
    package="helion",
    fails_without_gpu=True,
    compilers=[
        "helion.runtime.kernel:BoundKernel.__init__",
        "helion.runtime.kernel:BoundKernel.compile_config",
        "helion.autotuner.precompile_future:PrecompileFuture.wait_for_all",
    ],
    autotuners=[
        "helion.runtime.kernel:BoundKernel.autotune",
        "helion.autotuner.benchmark_provider:LocalBenchmarkProvider._benchmark_function",
    ],
    environment={
        "HELION_AUTOTUNE_BENCHMARK_SUBPROCESS": "0",  # a worker's children cannot open the GPU
        "HELION_AUTOTUNE_PRECOMPILE_JOBS": str(min(os.cpu_count() or 1, 32)),  # processes are limited
        "HELION_AUTOTUNE_BUDGET_SECONDS": "240",  # a full search can outlast the limit on builds
    },
)
