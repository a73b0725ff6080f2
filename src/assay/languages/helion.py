"""Helion, which generates Triton and searches for its configuration."""

import os

from assay.languages import Language

_TRIAL = """
import helion
import helion.language as hl
import torch

@helion.kernel(config=helion.Config(block_sizes=[1, 128]))
def double(x):
    y = torch.empty_like(x)
    for tile in hl.tile(x.size()):
        y[tile] = x[tile] * 2
    return y

def kernel(x):
    return double(x)
"""

LANGUAGE = Language(
    title="Helion",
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
        "HELION_CAP_REBENCHMARK_REPEAT": "100",  # or one step of a search can outlast the running time
    },
    slow_imports=["helion"],
    remedy="Install a helion that fits this version of torch.",
    trials=[_TRIAL],
)
