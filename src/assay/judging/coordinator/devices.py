"""Chooses where verdicts run, and how many verdicts and builds this machine takes at once."""

import logging
import os
from dataclasses import dataclass

from assay.building.toolchain import Toolchain
from assay.errors import MachineError
from assay.targets import EMULATED, gpus, host
from assay.targets.aarch64.tools import Tools
from assay.targets.census import Census
from assay.targets.gpus import Gpu
from assay.targets.lease import SLOTS
from assay.verdict import Note

GPU_NOT_USED = "gpu-not-used"
_NO_GPU = "This machine has no NVIDIA GPU."

# What three processes with their contexts and libraries take, and memory for small tensors.
_GPU_BYTES_PER_EXECUTOR = 6 << 30
_HOST_BYTES_PER_GPU_EXECUTOR = 4 << 30
_HOST_BYTES_PER_CPU_EXECUTOR = 1 << 30
_HOST_BYTES_PER_BUILD = 3 << 30  # with torch's full headers
_MOST_EXECUTORS = 8  # timing takes turns, and so does the start of a CUDA context


@dataclass(frozen=True)
class Devices:
    target: str
    gpus: tuple[Gpu, ...] = ()
    unsupported_reason: str = ""
    """Why the target cannot be used here."""
    warning: Note | None = None
    """For each verdict, if `auto` has taken the CPU of a machine with a GPU."""

    @classmethod
    def choose(cls, target: str, toolchain: Toolchain | None = None, *, gpu: int | None = None) -> "Devices":
        """With `gpu`, it is that GPU or an `unsupported_reason`, and never the CPU."""
        if target == EMULATED:
            try:
                Tools.find()
            except MachineError as error:
                return cls(target, unsupported_reason=str(error))
            return cls(target)
        toolchain = toolchain or Toolchain.discover()
        if target == "cpu":
            return cls("cpu")
        # Ray empties the variable in a worker that has reserved no GPU, as verl's reward workers have not.
        are_all_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") == ""
        found = gpus.all_gpus() if gpu is not None and are_all_hidden else gpus.visible_gpus()
        if found and toolchain.torch_cuda:
            return cls._on(found, gpu)
        if found:
            reason = f"torch {toolchain.torch_version} was built without CUDA."
        elif cause := gpus.why_none_is_visible():
            reason = f"This process sees no NVIDIA GPU, because {cause}."
        else:
            reason = _NO_GPU
        if target != "auto" or gpu is not None:
            return cls("cuda", unsupported_reason=reason)
        return cls("cpu", warning=None if reason == _NO_GPU else _warn_of_unused_gpu(reason))

    @classmethod
    def _on(cls, found: list[Gpu], index: int | None) -> "Devices":
        if index is not None and index >= len(found):
            selection = os.environ.get("CUDA_VISIBLE_DEVICES")
            holder = f"CUDA_VISIBLE_DEVICES={selection} shows" if selection else "this machine has"
            reason = f"There is no GPU {index}: {holder} {len(found)}, counted from 0."
            return cls("cuda", unsupported_reason=reason)
        if usable := tuple(gpu for gpu in (found if index is None else [found[index]]) if gpu.shareable):
            return cls("cuda", usable)
        reason = "The GPU's compute mode allows one process, and Assay needs three."
        return cls("cuda", unsupported_reason=f"{reason} Change it with `nvidia-smi -c DEFAULT`.")

    @property
    def first_gpu(self) -> Gpu | None:
        return self.gpus[0] if self.gpus else None

    @property
    def architecture(self) -> str | None:
        """What builds are made for."""
        return self.gpus[0].architecture if self.gpus else None


def _warn_of_unused_gpu(reason: str) -> Note:
    """The log reaches those who get no verdict, such as an audit's user, or who read none, as a trainer."""
    message = f"The CPU is used, though this machine has a GPU. {reason} The cpu target does not warn."
    logging.getLogger("assay").warning(message)
    return Note(id=GPU_NOT_USED, message=message)


class FairShare:
    """Which of its planned executors and builders a scheduler may use, beside the others on this machine."""

    def __init__(self, devices: Devices, workers: int | None, pools: int) -> None:
        self.executors = plan_executors(devices, workers, pools)
        self.builders = count_builders(devices, pools)
        self._by_host, self._pools = _executors_by_host(devices, pools), pools
        self._is_chosen = workers is not None
        self._host = Census("host")
        self._gpus = {gpu: Census(gpu.uuid) for gpu in devices.gpus}

    def note_work(self) -> None:
        for census in (self._host, *self._gpus.values()):
            census.note_work()

    def allows_executor(self, index: int) -> bool:
        gpu = self.executors[index]
        rank, by_host = self.executors[:index].count(gpu), self._host_share() * self._by_host
        by_device = self._gpus[gpu].share() * self.executors.count(gpu) if gpu else by_host
        return self._is_chosen or rank == 0 or (index < by_host and rank < by_device)

    def allows_builder(self, index: int) -> bool:
        return index == 0 or index < self._host_share() * self.builders

    def close(self) -> None:
        for census in (self._host, *self._gpus.values()):
            census.close()

    def _host_share(self) -> float:
        return min(1.0, self._host.share() * self._pools)  # the plan has allowed for so many


def plan_executors(devices: Devices, workers: int | None, pools: int = 1) -> list[Gpu | None]:
    """The device of each, in the order in which they should be used. `pools` share this machine's cores."""
    by_host = _executors_by_host(devices, pools)
    if not devices.gpus:
        return [None] * _bounded(workers, by_host)
    counts = {
        gpu: _bounded(workers, by_host // len(devices.gpus), _free_bytes(gpu) // _GPU_BYTES_PER_EXECUTOR)
        for gpu in devices.gpus
    }
    return [gpu for rank in range(SLOTS) for gpu, count in counts.items() if rank < count]


def count_builders(devices: Devices, pools: int = 1) -> int:
    """A CUDA build runs its host and device passes side by side."""
    cores = host.cores() // (2 if devices.gpus else 1)
    return max(1, min(cores, host.memory_bytes()[0] // _HOST_BYTES_PER_BUILD) // pools)


def _executors_by_host(devices: Devices, pools: int) -> int:
    cores, free = host.cores() // pools, host.memory_bytes()[0] // pools
    if not devices.gpus:
        return min(cores, free // _HOST_BYTES_PER_CPU_EXECUTOR)
    return min(max(cores // 2, 2 * len(devices.gpus)), free // _HOST_BYTES_PER_GPU_EXECUTOR)


def _bounded(wanted: int | None, *limits: int) -> int:
    return min(wanted, SLOTS) if wanted else max(1, min(_MOST_EXECUTORS, *limits))


def _free_bytes(gpu: Gpu) -> int:
    return (gpus.memory_bytes(gpu.uuid) or (0, 0))[0]
