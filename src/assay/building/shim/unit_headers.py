"""Writes the part of the shim headers that differs from one source file to the next."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from assay.building.shim import operators, standard_library
from assay.building.shim.scanning import INCLUDE, Code
from assay.building.shim.support import MAIN_HEADERS, SHIMMED_HEADERS, ShimSupport

_SWITCHES = {
    "ASSAY_WITH_ACCESSORS": re.compile(r"[aA]ccessor|PtrTraits"),
    "ASSAY_WITH_BINDING": re.compile(r"^(PYBIND11_MODULE|py|pybind11|wrap_pybind_function)$"),
    "ASSAY_WITH_CUBLAS": re.compile(r"cublas|CUBLAS|CUDABlas|CUDABLAS"),
    "ASSAY_WITH_INDEXING": re.compile(r"^index(ing|_put_)?$"),
    "ASSAY_WITH_LIBRARY": re.compile(r"^TORCH_LIBRARY"),
    "ASSAY_WITH_TENSOR_OF": re.compile(r"^tensor$"),
    "ASSAY_WITH_PARALLEL": re.compile(r"^(parallel_(for|reduce)|[gs]et_num_threads|get_thread_num|omp_\w+)$"),
}
# What the real headers bring and nvcc is slow to parse, and the names that call for it.
_TORCH_TYPES = {
    "torch/headeronly/util/Half.h": re.compile(r"^k?Half$|^k(Float|F)16$|_AND_HALF$|_REDUCED_FLOATING"),
    "torch/headeronly/util/BFloat16.h": re.compile(r"^k?BFloat16$|_REDUCED_FLOATING"),
    "c10/util/irange.h": re.compile(r"^irange$"),
}
_CUDA_TYPES = {
    "cuda.h": re.compile(r"^_*(CU[a-z_]|CUDA_(?!ARCH|CHECK|KERNEL)|cu[A-Z]|cuuint)"),
    "cuda_fp16.h": re.compile(r"half|FP16|^__h[a-z0-9_]+$"),
    "cuda_bf16.h": re.compile(r"bfloat|BF16"),
}
_OF_DTYPE_ONLY = re.compile(r"^k(Half|Float16|F16|BFloat16)$")
# Parts of what nvcc always includes, by their include guards, and the names that call for them.
_SKIPPABLE = {
    "__cuda_cuda_h__": _CUDA_TYPES["cuda.h"],
    "__TEXTURE_INDIRECT_FUNCTIONS_H__": re.compile(r"^tex(\d|Cube)"),
    "__SURFACE_INDIRECT_FUNCTIONS_H__": re.compile(r"^surf(\d|Cube)"),
}
_SPECIAL_FUNCTIONS_GUARD = "_GLIBCXX_BITS_SPECFUN_H"
_PLAIN_INCLUDE = re.compile(
    r"[a-z_]+|(cuda|cuda_runtime|cuda_runtime_api|cuda_fp16|cuda_bf16|device_launch_parameters|math_constants"
    r"|assert|float|limits|math|stdint|stdio|stdlib|string)\.h"
)


@dataclass(frozen=True)
class UnitHeaders:
    files: dict[str, str]
    flags: list[str]
    takes_host_header: bool
    """Whether the precompiled header offers nothing more than this unit's real headers would."""


def unit_headers(code: Code, shim: ShimSupport, *, cuda: bool, complete: bool) -> UnitHeaders:
    """With `complete` they hold all that the unit could need, and otherwise only what it appears to."""
    has_extension = any(MAIN_HEADERS.get(name) == "extension" for name in code.includes)
    real = shim.header_index
    offered = set(real.extension_headers if has_extension else real.aten_headers)
    offered.update(real.cuda_headers if cuda else ())
    chosen, in_use = _operators(code, shim, complete=complete)
    needed = None if complete else standard_library.headers_for(code)
    standard = offered if needed is None else offered & (needed | standard_library.headers_for_types(in_use))
    # Another library's header may silently do less when something that it tests for is absent.
    is_plain = not complete and all(
        name in SHIMMED_HEADERS or _PLAIN_INCLUDE.fullmatch(name) for name in code.includes
    )
    types = _torch_types(code, complete=complete)
    if cuda:
        types |= _wanted(_CUDA_TYPES, code.names) if is_plain else set(_CUDA_TYPES)
    prelude = [
        f"#define ASSAY_BLAS_HANDLE_PARAMETERS {real.blas_handle_parameters}\n",
        f"#define ASSAY_CUDA_LINE_TYPE {real.cuda_line_type}\n",
        *(f"#define {name}\n" for name in sorted(_wanted(_SWITCHES, code.names))),
        standard_library.include_lines(standard),
        standard_library.include_lines(types),
    ]
    can_skip = cuda and is_plain and needed is not None
    skipped = {_SPECIAL_FUNCTIONS_GUARD, *_SKIPPABLE} - _wanted(_SKIPPABLE, code.names) if can_skip else set()
    return UnitHeaders(
        files={"assay_unit_prelude.h": "".join(prelude), **operators.declarations_for(chosen)},
        flags=[f"-D{guard}" for guard in sorted(skipped)],
        takes_host_header=has_extension and not cuda and starts_with_torch(code),
    )


def _operators(
    code: Code, shim: ShimSupport, *, complete: bool
) -> tuple[list[tuple[str, operators.Overload]], str]:
    """The overloads to declare, and the declarations of those whose types must be complete."""
    methods = code.names if complete else code.find(r"(?:\.|->|Tensor ?::) ?(?:template )?(\w+)")
    qualified = code.names if complete else code.find(r"\b(?:at|torch) ?:: ?(?=(\w+))")
    # An unqualified call finds ATen's functions through its arguments, if only to be ambiguous.
    functions = qualified | code.find(r"(?<![\w.])(?<!->)(?<!::)(\w+) ?\(")
    chosen, in_use = [], []
    for name in sorted(methods | functions):
        for overload in shim.overloads(name):
            is_method = overload.scope == "method"
            if name in (methods if is_method else functions):
                chosen.append((name, overload))
                if is_method or name in qualified or name not in operators.PREBUILT:
                    in_use.append(overload.declaration)
    return chosen, "\n".join(in_use)


def _torch_types(code: Code, *, complete: bool) -> set[str]:
    if complete:
        return set(_TORCH_TYPES)
    # kHalf alone is only a number, until a dispatch macro turns it into the type.
    dispatches = any(name.startswith("AT_DISPATCH") for name in code.names)
    names = [name for name in code.names if dispatches or not _OF_DTYPE_ONLY.match(name)]
    return _wanted(_TORCH_TYPES, names)


def _wanted(table: Mapping[str, re.Pattern[str]], names: Collection[str]) -> set[str]:
    return {item for item, pattern in table.items() if any(map(pattern.search, names))}


def starts_with_torch(code: Code) -> bool:
    # The precompiled header goes first, so it must not jump over a macro or a pragma.
    first = next((found for found in INCLUDE.finditer(code.text) if found["name"].startswith("torch/")), None)
    before = first and INCLUDE.sub("", code.text[: first.start()]).split()
    return before in ([], ["#pragma", "once"])
