"""KernelBench's `eval_kernel_against_ref`, judged by Assay. docs/training.md lists the differences."""

import os
import threading
from typing import Any, Literal

import torch
from pydantic import BaseModel

from assay import languages
from assay.errors import UsageError
from assay.formats.kernelbench.results import NOT_TIMED, exec_result_fields
from assay.judging.options import Choices
from assay.problem import Precision
from assay.training.feedback import feedback
from assay.training.judge import Judge
from assay.verdict import Rules

__all__ = ["KernelExecResult", "eval_kernel_against_ref"]

_PRECISIONS: dict[torch.dtype, Precision] = {
    torch.float32: "fp32",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
}

_DeviceKey = tuple[Literal["auto", "cpu", "cuda"], int | None]
_judges: dict[_DeviceKey, Judge] = {}
_judges_lock = threading.Lock()
os.register_at_fork(after_in_child=_judges.clear)


class KernelExecResult(BaseModel):
    """Times are in milliseconds."""

    compiled: bool = False
    correctness: bool = False
    metadata: dict[str, Any] = {}
    runtime: float = NOT_TIMED
    runtime_stats: dict[str, Any] = {}
    ref_runtime: float = NOT_TIMED
    ref_runtime_stats: dict[str, Any] = {}


def eval_kernel_against_ref(
    original_model_src: str,
    custom_model_src: str,
    seed_num: int = 42,
    num_correct_trials: int = 1,
    num_perf_trials: int = 10,
    measure_performance: bool = False,
    timing_method: str = "cuda_event",
    verbose: bool = False,
    build_dir: str | os.PathLike[str] | None = None,
    device: torch.device | int | str | None = None,
    backend: str = "cuda",
    precision: torch.dtype = torch.float32,
    check_for_excessive_speedup: bool = True,
    excessive_speedup_threshold: float = 10,
    *,
    rules: Rules = "strict",
) -> KernelExecResult:
    """Judges source text in a sandbox. Workers stay warm between calls, and threads may call at once.

    The rules fix the seeds, the trials and the clock, and builds go to Assay's cache. So `seed_num`,
    `num_correct_trials`, `num_perf_trials`, `timing_method` and `build_dir` change nothing.
    """
    if str(backend).lower() not in (backends := languages.named_by("kernelbench")):
        raise UsageError(f"backend must be one of {', '.join(backends)}, not {backend!r}.")
    if precision not in _PRECISIONS:
        raise UsageError(f"precision must be one of {', '.join(map(str, _PRECISIONS))}, not {precision!r}.")
    choices: Choices = {"rules": rules, "precision": _PRECISIONS[precision]}
    if not measure_performance:
        choices["time_budget"] = 0
    [verdict] = _judge_on(_device_key(device)).batch([(original_model_src, custom_model_src)], **choices)
    if verbose:
        print(feedback(verdict))

    fields = exec_result_fields(verdict)
    if not measure_performance:
        del fields["runtime"], fields["runtime_stats"]
    if not (measure_performance and check_for_excessive_speedup):  # only then does KernelBench time it
        del fields["ref_runtime"], fields["ref_runtime_stats"]
    elif verdict.speedup and verdict.speedup.value > excessive_speedup_threshold:
        fields["metadata"]["excessive_speedup"] = True
    if device is not None:
        fields["metadata"]["device"] = str(device)
    return KernelExecResult(**fields)


def _device_key(device: torch.device | int | str | None) -> _DeviceKey:
    # Asking for the current device would start CUDA here, and take memory from the verdicts.
    current = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    if device is None:
        return ("cuda", current) if torch.cuda.device_count() else ("auto", None)
    if isinstance(device, int):
        return "cuda", device
    kind, _, index = str(device).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise UsageError(f"device must be a GPU's index, a cuda device or cpu, not {device!r}.")
    return ("cpu", None) if kind == "cpu" else ("cuda", int(index or current))


def _judge_on(key: _DeviceKey) -> Judge:
    with _judges_lock:
        if key not in _judges:
            _judges[key] = Judge(target=key[0], gpu=key[1])
        return _judges[key]
