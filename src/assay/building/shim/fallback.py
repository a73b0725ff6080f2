"""Spots code that the shim headers would build, but not as the real headers do.

Code that it simply cannot build needs no rule here: the compiler's error sends it to the real headers.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from assay.building.request import BuildRequest
from assay.building.shim.header_index import TorchHeaderIndex
from assay.building.shim.scanning import INCLUDE, Code, macros_defined
from assay.building.shim.support import MAIN_HEADERS, SHIMMED_HEADERS

_MAX_SCANNED_CHARACTERS = 2 << 20
_TORCH_HEADER = re.compile(r"(ATen|c10|caffe2|torch|pybind11|THC)/|Python\.h")
# Real headers that depend on nothing which the shim headers replace.
_SELF_CONTAINED = (
    *("ATen/Parallel.h", "c10/macros/Macros.h", "c10/util/BFloat16.h", "c10/util/BFloat16-math.h"),
    *("c10/util/Half.h", "c10/util/irange.h"),
)
# Macros of the headers that cannot be indexed on a machine without CUDA.
_LIBRARY_MACRO = re.compile(r"_*(AT|C10|TORCH|CUBLAS|CUSPARSE|CUSOLVER)_")
# These hide text from the scan, turn the real headers' warnings into errors, or change layouts.
_OPAQUE_FLAG = re.compile(
    r"(^|[,= ])(--?(pre-)?include|-imacros|-Werror|--Werror|-pedantic-errors|-optf|--options-file|@|-x"
    r"|-fno-(exceptions|rtti)|-fpack-struct|-fabi|-f(un)?signed-char"
    r"|-D ?_GLIBCXX|-D ?(TORCH|C10|AT)_(?!USE_CUDA_DSA))"
)
_TORCH = r"(?:at|c10|torch|py|pybind11|caffe2)"
_HAZARDS = {
    rf"\bnamespace (?::: ?)?{_TORCH}\b(?! ?=)": "opens a namespace of torch",
    r"\bnamespace \w+ ?= ?(?::: ?)?(?:at|c10|torch)\b": "renames a namespace of torch",
    rf"{_TORCH} ?:: ?(?:Dimname|Generator|Sym|I(?:Tensor)?ListRef|_ops|impl)": "names an internal type",
    r"\b(?:assay|ASSAY)(?:_| ?::)": "uses a name of the shim headers",
    r"\b__has_include": "asks which headers exist",
    r"# ?include(?:_next)?\b": "computes the name of a header",
    r"# ?pragma pack\b": "changes how structures are packed",
}


def is_too_large(request: BuildRequest) -> bool:
    """Sources are scanned outside the sandbox and its time limit, so there is a bound on that work."""
    characters = sum(len(file.text) for file in request.files)
    searches = sum(file.text.count("include") for file in request.files) * (len(request.include_dirs) + 1)
    return max(characters, 32 * searches) * len(request.units) > _MAX_SCANNED_CHARACTERS


def torch_includes(code: Code) -> list[str]:
    return [name for name in code.includes if _TORCH_HEADER.match(name)]


def needs_real_headers(code: Code, flags: Sequence[str], index: TorchHeaderIndex) -> str | None:
    """Why this unit needs the real headers, if it does."""
    if not (includes := torch_includes(code)):
        return None
    reasons = (
        _header_reasons(includes),
        _flag_reasons(flags, index),
        (reason for pattern, reason in _HAZARDS.items() if code.find(pattern)),
        _macro_reasons(code, flags, index),
        _binding_reasons(code),
    )
    return next((reason for group in reasons for reason in group), None)


def _header_reasons(includes: Sequence[str]) -> Iterator[str]:
    yield from (f"includes <{name}>" for name in includes if name not in (*SHIMMED_HEADERS, *_SELF_CONTAINED))
    offered = {MAIN_HEADERS.get(name) for name in includes} - {None}
    if not offered:
        yield f"includes <{includes[0]}> without <torch/extension.h>"
    if "extension" not in offered and any(name.startswith("pybind11/") for name in includes):
        yield "includes pybind11 without <torch/extension.h>"


def _flag_reasons(flags: Sequence[str], index: TorchHeaderIndex) -> Iterator[str]:
    yield from (f"is compiled with {flag}" for flag in flags if _OPAQUE_FLAG.search(flag))
    for standard in re.findall(r"std[= ](?:c|gnu)\+\+(\w+)", " ".join(flags)):
        if not (standard.isdecimal() and index.oldest_standard <= int(standard) < 98):
            yield f"is compiled as C++{standard}"


def _macro_reasons(code: Code, flags: Sequence[str], index: TorchHeaderIndex) -> Iterator[str]:
    own = macros_defined(code.text)
    for name in sorted(code.tested_macros):
        is_library_macro = _LIBRARY_MACRO.match(name) and name not in own and name != "TORCH_EXTENSION_NAME"
        if is_library_macro or name in index.macros or name in index.cuda_macros:
            yield f"tests the macro {name}"
    # Reserved names, such as the intrinsics, come from headers that the code includes itself.
    used = sorted((code.names - own) & index.macros)
    yield from (f"uses the macro {name}" for name in used if name[0] != "_")
    if early := _macros_before_torch(code, flags):
        for name in sorted(early.intersection(index.names.split())):
            yield f"defines {name}, which torch's headers use, before including them"


def _macros_before_torch(code: Code, flags: Sequence[str]) -> frozenset[str]:
    first_seen: dict[str, int] = {}
    for found in INCLUDE.finditer(code.text):
        if _TORCH_HEADER.match(found["name"]):
            first_seen.setdefault(found["name"], found.start())
    joined = [f"-D{value}" if flag == "-D" else value for flag, value in pairwise(["", *flags])]
    by_flags = re.findall(r"(?:^|[ ,=])(?:-D|--define-macro[= ])(\w+)", " ".join(joined))
    return macros_defined(code.text[: max(first_seen.values())]).union(by_flags)


def _binding_reasons(code: Code) -> Iterator[str]:
    names = re.findall(r'\.\s{0,80}def\s{0,80}\(\s{0,80}("\w+"|"[\w.]+ ?\(|.)', code.text)
    names = [name for name in names if len(name) == 1 or name[-1] != "("]  # those are operators' schemas
    if len(set(names)) < len(names) or not all(name.endswith('"') for name in names):
        yield "may bind two functions to one name"
