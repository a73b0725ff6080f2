"""CUTLASS and CuTe in C++, a library of CUDA headers."""

from assay.languages import HeaderLibrary, Language

HEADERS = HeaderLibrary(
    "CUTLASS_DIR",
    "/usr/local/cutlass",
    ["include", "tools/util/include"],
    ["cutlass/cutlass.h", "cute/tensor.hpp"],
)
LANGUAGE = Language(
    {"traceset": ["cutlass"]},
    title="CUTLASS",
    is_compiled=True,
    remedy="Set CUTLASS_DIR to a checkout of CUTLASS.",
    headers=HEADERS,
)
