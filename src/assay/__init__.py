"""Assay judges compute kernels: is it right, and how much faster is it?"""

import importlib
from typing import TYPE_CHECKING

from assay.errors import AssayError, UsageError

if TYPE_CHECKING:
    from assay.judging.api import judge
    from assay.verdict import Speedup, Status, Verdict

__all__ = ["AssayError", "Speedup", "Status", "UsageError", "Verdict", "judge"]

# Imported on first use, so that `assay --help` and the sandbox's server start at once.
_HOMES = {
    "judge": "assay.judging.api",
    **dict.fromkeys(("Speedup", "Status", "Verdict"), "assay.verdict"),
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'assay' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
