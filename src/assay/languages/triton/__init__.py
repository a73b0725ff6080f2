"""Triton, which compiles a kernel at its first call."""

from assay.languages import Language, RefusedLine
from assay.languages.triton import autotuner, dry_run, steps

_MODULES = ("triton", "triton.language", "triton.compiler", "triton.experimental.gluon")
_TRIAL = """
import torch
import triton
import triton.language as tl

@triton.jit
def double(x, y):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(y + at, tl.load(x + at) * 2)

def kernel(x):
    y = torch.empty_like(x)
    double[(len(x),)](x, y)
    return y
"""


def _refused_line(error: BaseException) -> RefusedLine | None:
    fields = vars(error) if type(error).__module__.startswith("triton.compiler") else {}
    line = getattr(fields.get("node"), "lineno", None)
    return RefusedLine(fields["src"], line, fields["error_message"] or "") if line and fields["src"] else None


LANGUAGE = Language(
    {"kernelbench": ["triton"], "traceset": ["triton"]},
    title="Triton",
    package="triton",
    fails_without_gpu=True,
    compilers=["triton.compiler.compiler:compile", "triton.runtime.build:compile_module_from_src"],
    autotuners=["triton.runtime.autotuner:Autotuner._bench"],
    wrappers={
        "triton.runtime.autotuner:Autotuner.prune_configs": autotuner.with_quicker_search,
        # It hashes the whole compiler, in half a second, for a cache that does not outlive the process.
        "triton.runtime.cache:triton_key": lambda _: lambda: "this process",
    },
    steps=[steps.lower, steps.build_module],
    step_imports=_MODULES,
    offloading={
        "triton.backends.nvidia.compiler:CUDABackend.add_stages": steps.offloading_stages,
        "triton.runtime.build:_build": steps.offloading_builds,
    },
    start_dry_run=dry_run.start,
    is_compile_error=lambda error: type(error).__module__.startswith("triton.compiler"),
    refused_line=_refused_line,
    slow_imports=_MODULES,
    remedy="A CUDA build of torch brings it. It also needs gcc and the Python headers.",
    trials=[_TRIAL],
)
