"""Tells a build that fails for what the machine lacks from one that fails for its sources."""

import re
from pathlib import Path

from assay.building.toolchain import Toolchain
from assay.languages import all_languages
from assay.sandbox.commands import run_commands

_KNOWN_CUDA_HEADERS = (
    *("cublas_v2.h", "cublasLt.h", "cusparse.h", "cusolverDn.h", "cusolver_common.h", "curand.h"),
    *("curand_kernel.h", "cufft.h", "cudnn.h", "nvrtc.h"),
)
_KNOWN_CUDA_LIBRARIES = (
    "cudart",
    "cublas",
    "cublasLt",
    "cusparse",
    "cusolver",
    "curand",
    "cufft",
    "cudnn",
    "nvrtc",
)
_CUDA_REMEDY = "Install the whole CUDA toolkit, or a CUDA build of torch."
_TRIAL_TIMEOUT_S = 60.0

_working_compilers: set[str] = set()


def missing_file(toolchain: Toolchain, log: str) -> str:
    wanted = re.findall(r"([\w.-]+)[\w./-]{0,200}: No such file", log)
    folders = [*toolchain.include_dirs(cuda=True), Path("/usr/include")]
    remedies = dict.fromkeys(_KNOWN_CUDA_HEADERS, _CUDA_REMEDY)
    for language in all_languages().values():
        remedies |= dict.fromkeys(language.headers.headers if language.headers else (), language.remedy)
    for name, remedy in remedies.items():
        if name.partition("/")[0] in wanted and not any((folder / name).exists() for folder in folders):
            return f"{name} is not installed. {remedy}"
    folders = [
        *toolchain.library_dirs(cuda=True),
        *Path("/usr").glob("lib*"),
        *Path("/usr/lib").glob("*-gnu"),
    ]
    for name in set(re.findall(r"cannot find -l(\w+)", log)).intersection(_KNOWN_CUDA_LIBRARIES):
        if not any(any(folder.glob(f"lib{name}.so*")) for folder in folders):
            return f"lib{name} is not installed. {_CUDA_REMEDY}"
    return ""


def broken_compiler(toolchain: Toolchain, *, with_cuda: bool) -> str:
    """Says so if the compiler fails on a source that is known to be right."""
    if (key := str(toolchain.identity(cuda=with_cuda))) in _working_compilers:
        return ""
    name, text = ("trial.cu", "__global__ void trial() {}") if with_cuda else ("trial.cpp", "")
    compiler = [str(toolchain.nvcc), "-ccbin"] * with_cuda + [str(toolchain.cxx)]
    result = run_commands(
        [[[*compiler, "-c", name]]],
        files={name: f"#include <cstdint>\n{text}\n".encode()},
        outputs=[],
        readable=toolchain.readable(),
        env=toolchain.environment(),
        timeout_s=_TRIAL_TIMEOUT_S,
    )
    if result.ok:
        _working_compilers.add(key)
    if result.ok or result.timed_out:
        return ""
    remedy = (
        "Reinstall the CUDA toolkit, and a g++ that it supports."
        if with_cuda
        else "Reinstall it, or set CXX."
    )
    return f"{compiler[0]} cannot compile anything: {first_error(result.log)}. {remedy}"


def first_error(log: str) -> str:
    lines = [line.strip() for line in log.splitlines()]
    first = next((line for line in lines if "error" in line or "undefined" in line), None)
    return (first or next(filter(None, lines), "no message"))[:300]
