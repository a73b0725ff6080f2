"""Facts about torch's real headers, so that the shim headers neither offer more nor differ."""

import posixpath
import re
from pathlib import Path

from pydantic import BaseModel

from assay.building.shim.scanning import macros_defined, names_in
from assay.building.shim.standard_library import ALWAYS, include_lines

_DIVIDER = "assay_index_divider"
_SHIM_SOURCE = include_lines(ALWAYS) + "#include <assay/values.h>\n"
SOURCES = {
    "real.cpp": f"#include <ATen/ATen.h>\n{_DIVIDER}\n#include <torch/extension.h>\n",
    "real.cu": "#include <ATen/ATen.h>\n",
    "shim.cpp": _SHIM_SOURCE,
    "shim.cu": _SHIM_SOURCE + include_lines(("cuda.h", "cuda_bf16.h", "cuda_fp16.h")),
    # These stay empty on a machine with no working nvcc.
    "real_cuda.ii": "",
    "shim_cuda.ii": "",
}
"""What is preprocessed to learn the facts."""
_ENTERED_FILE = re.compile(r'^# 1 "(.+)" 1', re.MULTILINE)
_LINE_MARKER = re.compile(r"^# \d+ .*\n", re.MULTILINE)
_POSIX_HEADERS = ("unistd.h", "pthread.h")


class TorchHeaderIndex(BaseModel):
    aten_headers: list[str]
    """The standard headers that <ATen/ATen.h> brings."""
    extension_headers: list[str]
    cuda_headers: list[str]
    """The same under nvcc, where torch includes Thrust and so gets more, such as <cfloat>."""
    oldest_standard: int
    blas_handle_parameters: str
    cuda_line_type: str
    """Of the line in a CUDA check. It is part of the symbol, and torch 2.9 has another."""
    macros: frozenset[str]
    """Those that the real headers define and the shim headers do not."""
    cuda_macros: frozenset[str]
    names: str
    """Every word in them. Few builds ask, so it stays text until one does."""


def index_headers(
    real: str, real_cuda: str, shim_macros: frozenset[str], torch_include: Path
) -> TorchHeaderIndex:
    """Takes the two sources after preprocessing, with macro definitions and line markers kept."""
    oldest = re.search(r"__cplusplus < 20(\d\d)", (torch_include / "ATen/ATen.h").read_text())
    context = (torch_include / "ATen/cuda/CUDAContextLight.h").read_text()
    handle = re.search(r"getCurrentCUDABlasHandle\((.*)\);", context)
    checks = (torch_include / "c10/cuda/CUDAException.h").read_text()
    line = re.search(r"(\w+) line_number", checks)
    return TorchHeaderIndex(
        aten_headers=_standard_headers(real.partition(_DIVIDER)[0]),
        extension_headers=_standard_headers(real),
        cuda_headers=_standard_headers(real_cuda),
        oldest_standard=int(oldest[1]) if oldest else 17,
        blas_handle_parameters=handle[1] if handle else "",
        cuda_line_type=line[1] if line else "uint32_t",
        macros=macros_defined(real) - shim_macros,
        cuda_macros=macros_defined(real_cuda) - macros_defined(real) - shim_macros,
        names=" ".join(names_in(" ".join(set(_LINE_MARKER.sub("", real).split())))),
    )


def _standard_headers(preprocessed: str) -> list[str]:
    files = [posixpath.split(path) for path in set(_ENTERED_FILE.findall(preprocessed))]
    library = min((folder for folder, name in files if name == "vector"), key=len, default="")
    return sorted(
        {name for folder, name in files if (folder == library and name[0] != "_") or name in _POSIX_HEADERS}
    )
