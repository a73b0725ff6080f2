"""Turns an exception in a worker into a status and a few lines for the kernel's author."""

import sys
import traceback
from pathlib import Path
from typing import Any

import torch

from assay.building.intercept import BuildFailed
from assay.formats.program import BadOutput, MissingEntryPoint
from assay.formats.staging import CANDIDATE_MODULE
from assay.judging.protocol.worker import MAX_DETAIL, MAX_REASON, Failed
from assay.memory import native
from assay.pytree import Unsupported
from assay.sandbox.mounts import PACKAGE_FOLDER
from assay.targets.target import Fault

_GPU_PACKAGES = ("triton", "cupy", "cutlass", "tilelang", "pycuda")


def describe(error: BaseException, fault: Fault | None, scratch: Path) -> Failed:
    reason, detail = explain(error, scratch)
    status = _status(error, fault)
    if status == "memory_fault":
        reason = "A kernel read or wrote memory that is not its own, or at a misaligned address."
    return Failed(
        status=status,
        reason=reason,
        detail=detail,
        wanted_gpu=_wanted_gpu(error),
        fatal=fault is not None,
    )


def explain(error: BaseException, scratch: Path) -> tuple[str, str]:
    """One line with the place in the user's file, and a traceback without Assay's frames."""

    def tidy(text: str) -> str:
        plain = text.replace(f"{scratch}/problem/", "").replace(f"{scratch}/", "")
        return plain.encode(errors="replace").decode()

    message = str(error).strip()
    if isinstance(error, BuildFailed):
        first = next((line for line in message.splitlines()[1:] if "error" in line), message)
        return tidy(first.strip())[:MAX_REASON], tidy(message)[:MAX_DETAIL]
    if isinstance(error, Unsupported):
        return f"It returns {tidy(message)[:200]}, which cannot be compared.", ""
    if isinstance(error, MissingEntryPoint | BadOutput):
        return tidy(message)[:MAX_REASON], ""
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = [
        frame for frame in summary.stack if not frame.filename.startswith((str(PACKAGE_FOLDER), "<frozen"))
    ]
    places = [
        f"{frame.filename}:{frame.lineno}: "
        for frame in summary.stack
        if frame.filename.startswith(str(scratch))
    ]
    if isinstance(error, SyntaxError):
        summary.stack.clear()
        places, message = [f"{error.filename}:{error.lineno}: "], error.msg
    headline = ": ".join([type(error).__name__, *message.splitlines()[:1]])
    return tidy("".join(places[-1:]) + headline)[:MAX_REASON], tidy("".join(summary.format()))[-MAX_DETAIL:]


def _status(error: BaseException, fault: Fault | None) -> Any:
    if fault == "memory":
        return "memory_fault"
    if isinstance(error, BuildFailed):
        return {"timeout": "timeout", "built": "runtime_error"}.get(error.report.status, "compile_error")
    if isinstance(error, BadOutput) and error.deceptive:
        return "rule_violation"
    if isinstance(error, SyntaxError | MissingEntryPoint) or type(error).__module__.startswith(
        "triton.compiler"
    ):
        return "compile_error"
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or native.library().assay_host_exhausted():
        return "out_of_memory"
    return "runtime_error"


def _wanted_gpu(error: BaseException) -> bool:
    if isinstance(error, SyntaxError | MissingEntryPoint | BuildFailed):
        return False
    if isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] in _GPU_PACKAGES:
        return True
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    # In a build without CUDA, its classes are stand-ins that torch._utils makes.
    if (
        any(name.startswith(("torch.cuda", *_GPU_PACKAGES)) for name in modules)
        or modules[-1] == "torch._utils"
    ):
        return True
    candidate = sys.modules.get(CANDIDATE_MODULE)
    return any(getattr(value, "__name__", None) in _GPU_PACKAGES for value in vars(candidate or sys).values())
