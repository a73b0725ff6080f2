"""PyTorch's own operators, with or without `torch.compile`."""

from assay.languages import Language

LANGUAGE = Language(
    {"traceset": ["pytorch", "python"]}, slow_imports=["torch._dynamo", "torch._inductor.compile_fx"]
)
