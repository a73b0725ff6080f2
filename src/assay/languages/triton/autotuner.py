"""Makes Triton's search for a configuration quicker."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

_MOST_COMPILERS = 16
_WARM_UP_MS, _MEASURED_MS = 5, 20


def with_quicker_search(prune_configs: Callable[..., Any]) -> Callable[..., Any]:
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
