"""Which standard headers a source file needs. torch brings dozens, and each costs nvcc up to a second."""

from assay.building.shim.scanning import Code

# Cheap, and their absence could go unnoticed: without <stdlib.h> and <math.h>, abs(-1.5f) is 1.
ALWAYS = (
    *("cassert", "cctype", "cerrno", "cfloat", "climits", "cmath", "cstddef", "cstdint", "cstdio"),
    *("cstdlib", "cstring", "ctime", "limits", "math.h", "optional", "stdlib.h", "unistd.h", "utility"),
)
PRECOMPILED = (*ALWAYS, "algorithm", "array", "stdexcept", "string", "string_view", "tuple", "vector")

_MATH = """abs fabs fmax fmin fma fmod sqrt cbrt pow exp exp2 expm1 log log2 log10 log1p sin cos tan
    asin acos atan atan2 sinh cosh tanh erf erfc floor ceil round trunc rint nearbyint lround hypot copysign
    isnan isinf isfinite signbit lgamma tgamma ldexp frexp"""
_BASICS = """size_t ptrdiff_t int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t uintptr_t
    memcpy memset memmove printf fprintf malloc free exit abort numeric_limits move forward swap pair
    make_pair optional nullopt make_optional initializer_list is_same is_same_v enable_if enable_if_t decay_t
    conditional conditional_t is_floating_point is_floating_point_v is_integral is_integral_v
    integral_constant"""
_NAMES_BY_HEADER = {
    "utility": f"{_MATH} {_BASICS}",
    "algorithm": "min max clamp fill fill_n copy copy_n sort reverse min_element max_element",
    "array": "array",
    "iostream": "cout cerr endl",
    "stdexcept": "exception runtime_error invalid_argument logic_error out_of_range",
    "string": "string to_string",
    "string_view": "string_view",
    "tuple": "tuple make_tuple get tie",
    "vector": "vector",
}
_HEADER_OF = {name: header for header, names in _NAMES_BY_HEADER.items() for name in names.split()}
_HEADER_OF_TYPE = {
    "Vector<": "vector",
    "std::tuple": "tuple",
    "std::array": "array",
    "string_view": "string_view",
}


def headers_for(code: Code) -> set[str] | None:
    """None when the code uses something that the table does not know, and so needs them all."""
    used = code.find(r"\bstd ?:: ?(\w*)")
    if code.find(r"\bnamespace (?:\w+ ?= ?)?(?::: ?)?std\b") or not used <= _HEADER_OF.keys():
        return None
    needed = {*ALWAYS, *(_HEADER_OF[name] for name in used)}
    if code.find(r"\. ?vec ?\("):
        needed.add("vector")
    if code.find(r"\b(?:Device|device|to) ?\( ?\""):
        needed.add("string")
    return needed


def headers_for_types(declarations: str) -> set[str]:
    return {header for spelling, header in _HEADER_OF_TYPE.items() if spelling in declarations}


def include_lines(headers: set[str] | tuple[str, ...]) -> str:
    return "".join(f"#include <{header}>\n" for header in sorted(headers))
