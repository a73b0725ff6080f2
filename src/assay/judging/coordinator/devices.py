"""Chooses where verdicts run."""

from dataclasses import dataclass

from assay.building.toolchain import Toolchain
from assay.errors import MachineError
from assay.targets import EMULATED
from assay.targets.aarch64.tools import Tools
from assay.targets.gpus import Gpu, visible_gpus


@dataclass(frozen=True)
class Devices:
    target: str
    gpus: tuple[Gpu, ...] = ()
    obstacle: str = ""
    """Why the target cannot be used here."""

    @classmethod
    def choose(cls, target: str, toolchain: Toolchain) -> "Devices":
        if target == EMULATED:
            try:
                Tools.find()
            except MachineError as error:
                return cls(target, obstacle=str(error))
            return cls(target)
        found = [] if target == "cpu" else visible_gpus()
        if target == "cpu" or (target == "auto" and not (found and toolchain.torch_cuda)):
            return cls("cpu")
        if not found:
            return cls("cuda", obstacle="This machine has no NVIDIA GPU.")
        if not toolchain.torch_cuda:
            return cls("cuda", obstacle=f"torch {toolchain.torch_version} was built without CUDA.")
        if usable := tuple(gpu for gpu in found if gpu.shareable):
            return cls("cuda", usable)
        return cls("cuda", obstacle="The GPU's compute mode allows one process, and Assay needs three.")

    @property
    def first_gpu(self) -> Gpu | None:
        return self.gpus[0] if self.gpus else None
