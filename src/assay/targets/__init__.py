"""Where kernels run. Only `open_target` imports torch."""

import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from assay.targets.target import Target

TARGETS = {
    "cpu": "assay.targets.cpu:CpuTarget",
    "cuda": "assay.targets.cuda:CudaTarget",
}
"""The targets that run through torch."""
EMULATED = "aarch64"


def open_target(name: str) -> "Target":
    target: Target = pkgutil.resolve_name(TARGETS[name])()
    return target
