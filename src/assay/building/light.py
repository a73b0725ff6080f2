"""Writes the part of the light header that differs from one source file to the next."""

import re
from dataclasses import dataclass

from assay.building import operators, standard_library
from assay.building.kit import MAIN_HEADERS, Kit
from assay.building.scanning import Code

_SWITCHES = {
    "ASSAY_WITH_ACCESSORS": re.compile(r"[aA]ccessor|PtrTraits"),
    "ASSAY_WITH_BINDING": re.compile(r"^(PYBIND11_MODULE|py|pybind11|wrap_pybind_function)$"),
    "ASSAY_WITH_CUBLAS": re.compile(r"cublas|CUBLAS|CUDABlas|CUDABLAS"),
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


@dataclass(frozen=True)
class UnitHeaders:
    files: dict[str, str]
    takes_host_header: bool
    """Whether the precompiled header offers nothing more than this unit's real headers would."""


def unit_headers(code: Code, kit: Kit, *, cuda: bool, generous: bool) -> UnitHeaders:
    """A generous header holds all that the unit could need, and a lean one what it appears to."""
    has_extension = any(MAIN_HEADERS.get(name) == "extension" for name in code.includes)
    offered = set(kit.survey.extension_headers if has_extension else kit.survey.aten_headers)
    chosen, in_use = _operators(code, kit, generous=generous)
    needed = None if generous else standard_library.headers_for(code)
    standard = offered if needed is None else offered & (needed | standard_library.headers_for_types(in_use))
    switches = [name for name, pattern in _SWITCHES.items() if _mentions(code.names, pattern)]
    prelude = [
        f"#define ASSAY_BLAS_HANDLE_PARAMETERS {kit.survey.blas_handle_parameters}\n",
        *(f"#define {name}\n" for name in switches),
        standard_library.include_lines(standard),
        standard_library.include_lines(_type_headers(code, cuda=cuda, generous=generous)),
    ]
    files = {"assay_unit_prelude.h": "".join(prelude), **operators.unit_headers(chosen)}
    return UnitHeaders(files, takes_host_header=has_extension and not cuda and _starts_with_torch(code))


def _operators(code: Code, kit: Kit, *, generous: bool) -> tuple[list[tuple[str, operators.Overload]], str]:
    """The overloads to declare, and the declarations of those whose types must be complete."""
    methods = code.names if generous else code.find(r"(?:\.|->|Tensor ?::) ?(?:template )?(\w+)")
    qualified = code.names if generous else code.find(r"\b(?:at|torch) ?:: ?(?=(\w+))")
    # An unqualified call finds ATen's functions through its arguments, if only to be ambiguous.
    functions = qualified | code.find(r"(?<![\w.])(?<!->)(?<!::)(\w+) ?\(")
    chosen, in_use = [], []
    for name in sorted(methods | functions):
        for overload in kit.overloads(name):
            is_method = overload.scope == "method"
            if name in (methods if is_method else functions):
                chosen.append((name, overload))
                if is_method or name in qualified or name not in operators.PREBUILT:
                    in_use.append(overload.declaration)
    return chosen, "\n".join(in_use)


def _type_headers(code: Code, *, cuda: bool, generous: bool) -> set[str]:
    names = code.names
    if not any(name.startswith("AT_DISPATCH") for name in names):
        names = frozenset(name for name in names if not _OF_DTYPE_ONLY.match(name))
    choices = {**_TORCH_TYPES, **(_CUDA_TYPES if cuda else {})}
    return {header for header, pattern in choices.items() if generous or _mentions(names, pattern)}


def _mentions(names: frozenset[str], pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.search, names))


def _starts_with_torch(code: Code) -> bool:
    # The precompiled header goes first, so it must not jump over a macro or a pragma.
    return (
        re.match(r'\s*(#\s*(include\s*[<"][^\n]*|pragma once)\s*)*?#\s*include\s*[<"]torch/', code.text)
        is not None
    )
