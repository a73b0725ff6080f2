"""PyTorch's own operators, with or without `torch.compile`."""

from assay.languages import Language

LANGUAGE = Language(
    {"traceset": ["pytorch", "python"]},
    compilers=["torch._dynamo.convert_frame:_compile", "torch._inductor.compile_fx:compile_fx_inner"],
    autotuners=["torch._inductor.runtime.triton_heuristics:CachingAutotuner.bench"],
    environment={"TORCHINDUCTOR_COMPILE_THREADS": "1"},  # each further one would import torch again
    slow_imports=["torch._dynamo", "torch._inductor.compile_fx"],
)
