"""Turns an exception in a worker into a status and a few lines for the kernel's author."""

import functools
import re
import subprocess
import sys
import traceback
from pathlib import Path
from typing import Any

import torch

from assay.building.intercept import ExtensionBuildError
from assay.building.jit.errors import as_compile_error, causes, headline, without_colour
from assay.formats.module_dir import CANDIDATE_MODULE
from assay.formats.program import BadOutput, MissingEntryPoint
from assay.judging.protocol.worker import MAX_DETAIL, MAX_REASON, Failed, LanguageFailure
from assay.judging.tracebacks import without_judge_frames
from assay.languages import Language, all_languages
from assay.memory import native
from assay.pytree import Unsupported
from assay.sandbox.mounts import PACKAGE_FOLDER
from assay.targets.target import Fault


def describe(error: BaseException, fault: Fault | None, scratch: Path) -> Failed:
    reason, detail = explain(error, scratch)
    status = _status(error, fault)
    compile_error = as_compile_error(error, scratch) if status == "runtime_error" and not fault else None
    if status == "memory_fault":
        reason = "A kernel read or wrote memory that is not its own, or at a misaligned address."
    elif compile_error and not isinstance(error, ExtensionBuildError):
        status, line = "compile_error", ": ".join(filter(None, (compile_error.place, compile_error.message)))
        reason = _cleaned(line, scratch)[:MAX_REASON]
        detail = f"{_cleaned(compile_error.log, scratch)[: MAX_DETAIL // 2]}\n{detail}".strip()[:MAX_DETAIL]
    is_own_fault = compile_error is not None and compile_error.is_in_source
    return Failed(
        status=status,
        reason=reason,
        detail=detail,
        wanted_gpu=_wanted_gpu(error, scratch),
        language_failure=None if is_own_fault else _language_failure(error, scratch),
        fatal=fault is not None,
    )


def explain(error: BaseException, scratch: Path) -> tuple[str, str]:
    """One line with the place in the user's file, and a traceback without Assay's frames."""
    cleaned = functools.partial(_cleaned, scratch=scratch)
    message = str(error).strip()
    if isinstance(error, ExtensionBuildError):
        first = next((line for line in message.splitlines()[1:] if "error" in line), message)
        return cleaned(first.strip())[:MAX_REASON], cleaned(message)[:MAX_DETAIL]
    if isinstance(error, Unsupported):
        return f"It returns {cleaned(message)[:200]}, which cannot be compared.", ""
    if isinstance(error, MissingEntryPoint | BadOutput):
        return cleaned(message)[:MAX_REASON], ""
    summary = traceback.TracebackException.from_exception(error)
    frames = (frame for frame in summary.stack if not frame.filename.startswith(str(PACKAGE_FOLDER)))
    own_frames = [frame for frame in frames if frame.filename.startswith(str(scratch))]
    place = f"{own_frames[-1].filename}:{own_frames[-1].lineno}: " if own_frames else ""
    if isinstance(error, SyntaxError):
        summary.stack.clear()
        place, message = f"{error.filename}:{error.lineno}: ", error.msg
    first_line = ": ".join([type(error).__name__, *message.splitlines()[:1]])
    detail = cleaned(without_judge_frames("".join(summary.format())))
    return cleaned(place + first_line)[:MAX_REASON], detail[-MAX_DETAIL:]


def _cleaned(text: str, scratch: Path) -> str:
    plain = re.sub(rf"(?<![\w.]){re.escape(str(scratch))}/(problem/|\.packages/)?", "", without_colour(text))
    return plain.encode(errors="replace").decode()


def _language_failure(error: BaseException, scratch: Path) -> LanguageFailure | None:
    """Names the languages whose code it has passed through, or that it has found missing."""
    chain, modules, absent, programs = causes(error), set(), set(), set()
    for each in chain:
        frames = [frame for frame, _ in traceback.walk_tb(each.__traceback__)]
        modules |= {type(each).__module__, *(str(frame.f_globals.get("__name__")) for frame in frames)}
        if isinstance(each, ImportError):
            absent.add(str(each.name))
        elif isinstance(each, OSError | subprocess.CalledProcessError):
            program = str(each.filename if isinstance(each, OSError) else each.cmd)
            programs.update(re.findall(r"[\w+]+", program))

    def is_involved(language: Language) -> bool:
        own = [f"{name}." for name in (language.package, *language.modules) if name]
        return (
            any(f"{name}.".startswith(tuple(own)) for name in modules | absent)
            or any(name.startswith(f"{parent}.") for name in own for parent in absent)
            or not programs.isdisjoint(language.programs)
        )

    involved = [name for name, language in all_languages().items() if is_involved(language)]
    # The names of temporary files differ from process to process, and so do a program's arguments.
    lines = (re.sub(rf"({re.escape(str(scratch))}|/tmp)/\S*|\[.*\]", "", headline(each)) for each in chain)
    found = tuple(_cleaned(line, scratch)[:MAX_REASON] for line in lines)
    return LanguageFailure(languages=tuple(involved[:4]), causes=found) if involved else None


def _status(error: BaseException, fault: Fault | None) -> Any:
    if fault == "memory":
        return "memory_fault"
    if isinstance(error, ExtensionBuildError):
        return {"timeout": "timeout", "built": "runtime_error"}.get(error.report.status, "compile_error")
    if isinstance(error, BadOutput) and error.deceptive:
        return "rule_violation"
    if isinstance(error, SyntaxError | MissingEntryPoint):
        return "compile_error"
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or native.library().assay_host_exhausted():
        return "out_of_memory"
    return "runtime_error"


def _wanted_gpu(error: BaseException, scratch: Path) -> bool:
    """Whether it comes from torch's CUDA code or a GPU language, or the candidate has a kernel in one."""
    if isinstance(error, SyntaxError | MissingEntryPoint | ExtensionBuildError):
        return False
    packages = [each.package for each in all_languages().values() if each.package and each.fails_without_gpu]
    if isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] in packages:
        return True

    def is_in_package(module: str) -> bool:
        file = getattr(sys.modules.get(package := module.partition(".")[0]), "__file__", None)
        return package in packages and file is not None and not Path(file).is_relative_to(scratch)

    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    modules = [str(frame.f_globals.get("__name__")) for frame in frames]
    # In a build without CUDA, its classes are placeholders that raise.
    is_placeholder = modules[-1] == "torch._utils" and frames[-1].f_code.co_name == "err_fn"
    kernels = (type(value).__module__ for value in vars(sys.modules.get(CANDIDATE_MODULE, sys)).values())
    return (
        is_placeholder
        or f"{modules[-1]}.".startswith("torch.cuda.")
        or any(map(is_in_package, [*modules, *kernels]))
    )
