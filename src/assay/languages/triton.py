"""Triton, which compiles a kernel at its first call."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from assay.languages import Language, RefusedLine

_MOST_COMPILERS = 8
_WARM_UP_MS, _MEASURED_MS = 5, 20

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


def _with_quicker_search(prune_configs: Callable[..., Any]) -> Callable[..., Any]:
    """Triton compiles one configuration after another, and has each fill the GPU for 125 ms."""

    @functools.wraps(prune_configs)
    def prune(tuner: Any, keywords: dict[str, Any]) -> Any:
        configs = prune_configs(tuner, keywords)
        with suppress(Exception):  # the search then meets the error again, and treats it as Triton does
            if keywords["warmup"] is False:
                _shorten_measurements(tuner)
                _compile_side_by_side(tuner, configs, keywords)
        return configs

    return prune


def _shorten_measurements(tuner: Any) -> None:
    from triton.testing import do_bench

    if tuner._do_bench is None:  # its author has chosen none
        tuner.do_bench = functools.partial(do_bench, warmup=_WARM_UP_MS, rep=_MEASURED_MS)


def _compile_side_by_side(tuner: Any, configs: list[Any], keywords: dict[str, Any]) -> None:
    from triton import AsyncCompileMode

    threads = min(len(os.sched_getaffinity(0)), _MOST_COMPILERS)
    with ThreadPoolExecutor(threads, "compiler") as pool, AsyncCompileMode(pool, ignore_errors=True):
        for config in configs:
            chosen = {**keywords, **config.all_kwargs(), "warmup": True}
            if config.pre_hook:  # it may set a descriptor's block shape, which is compiled in
                config.pre_hook({**tuner.nargs, **chosen})
            tuner.fn.run(*tuner.nargs.values(), **chosen)


LANGUAGE = Language(
    {"kernelbench": ["triton"], "traceset": ["triton"]},
    title="Triton",
    package="triton",
    fails_without_gpu=True,
    compilers=["triton.compiler.compiler:compile", "triton.runtime.build:compile_module_from_src"],
    autotuners=["triton.runtime.autotuner:Autotuner._bench"],
    wrappers={
        "triton.runtime.autotuner:Autotuner.prune_configs": _with_quicker_search,
        # It hashes the whole compiler, in half a second, for a cache that does not outlive the process.
        "triton.runtime.cache:triton_key": lambda _: lambda: "this process",
    },
    is_compile_error=lambda error: type(error).__module__.startswith("triton.compiler"),
    refused_line=_refused_line,
    slow_imports=["triton", "triton.language", "triton.compiler"],
    cache_variable="TRITON_CACHE_DIR",
    remedy="A CUDA build of torch brings it. It also needs gcc and the Python headers.",
    trials=[_TRIAL],
)
