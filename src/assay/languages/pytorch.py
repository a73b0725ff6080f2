"""PyTorch's own operators, with or without `torch.compile`."""

from assay.languages import Language

_TRIAL = """
import torch

@torch.compile
def kernel(x):
    return x * 2
"""

LANGUAGE = Language(
    {"traceset": ["pytorch", "python"]},
    title="torch.compile",
    compilers=["torch._dynamo.convert_frame:_compile", "torch._inductor.compile_fx:compile_fx_inner"],
    autotuners=["torch._inductor.runtime.triton_heuristics:CachingAutotuner.bench"],
    environment={"TORCHINDUCTOR_COMPILE_THREADS": "1"},  # each further one would import torch again
    slow_imports=["torch._dynamo", "torch._inductor.compile_fx"],
    modules=["torch._dynamo", "torch._inductor"],
    remedy="Reinstall torch with its dependencies. It also needs g++, and Triton on a GPU.",
    runs_on_cpu=True,
    trials=[_TRIAL],
)
