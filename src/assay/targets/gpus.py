"""Asks the NVIDIA driver about GPUs through NVML, which starts no CUDA context."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

import pynvml

_DEVICES = Path("/dev")
_THROTTLE_CAUSES = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x20: "heat",
    0x40: "heat",
    0x80: "power brake",
}


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    architecture: str
    """Such as "9.0"."""
    shareable: bool
    """False in the compute modes that allow fewer than three processes."""


def all_gpus() -> list[Gpu]:
    """In nvidia-smi's order, whatever CUDA_VISIBLE_DEVICES says."""
    try:
        return _ask_for_gpus() if _started() else []
    except pynvml.NVMLError:
        return []


def visible_gpus() -> list[Gpu]:
    """In the order of CUDA_VISIBLE_DEVICES, whose numbers are taken as nvidia-smi shows them."""
    present = all_gpus()
    if not present or (selection := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return present
    chosen = []
    for entry in map(str.strip, selection.split(",")):
        matches = (gpu for index, gpu in enumerate(present) if entry == str(index) or _named(gpu, entry))
        if not (match := next(matches, None) or _mig_instance(entry)):
            break  # as CUDA does
        chosen.append(match)
    return chosen


def why_none_is_visible() -> str:
    """Empty on a machine that has no GPU."""
    try:
        pynvml.nvmlInit()
        present = _ask_for_gpus()
    except pynvml.NVMLError as error:
        return f"the driver does not answer ({error})" if any(_DEVICES.glob("nvidia[0-9]*")) else ""
    return f"CUDA_VISIBLE_DEVICES is {os.environ.get('CUDA_VISIBLE_DEVICES')!r}" if present else ""


def driver_version() -> str:
    return str(pynvml.nvmlSystemGetDriverVersion()) if _started() else ""


def process_count(uuid: str) -> int:
    """Processes that hold a context on the GPU; 0 if the driver will not say."""
    try:
        return len(pynvml.nvmlDeviceGetComputeRunningProcesses(_handle(uuid)))
    except pynvml.NVMLError:
        return 0


def multiprocessor_count(gpu: Gpu) -> int:
    """From its number of cores; 0 if the driver will not say."""
    cores_in_each = 64 if float(gpu.architecture) <= 8.0 else 128
    try:
        return int(pynvml.nvmlDeviceGetNumGpuCores(_handle(gpu.uuid))) // cores_in_each
    except pynvml.NVMLError:
        return 0


def memory_bytes(uuid: str) -> tuple[int, int] | None:
    """Free and total memory."""
    try:
        memory = pynvml.nvmlDeviceGetMemoryInfo(_handle(uuid))
    except pynvml.NVMLError:
        return None
    return memory.free, memory.total


def throttle_causes(uuid: str) -> list[str]:
    try:
        reasons = pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(_handle(uuid))
    except pynvml.NVMLError:
        return []
    return sorted({cause for bit, cause in _THROTTLE_CAUSES.items() if reasons & bit})


@functools.cache
def _started() -> bool:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return False
    return True


@functools.cache
def _handle(uuid: str) -> object:
    _started()
    return pynvml.nvmlDeviceGetHandleByUUID(uuid)


def _named(gpu: Gpu, entry: str) -> bool:
    return entry.startswith("GPU-") and gpu.uuid.startswith(entry)


def _ask_for_gpus() -> list[Gpu]:
    handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    return [_describe(handle, handle) for handle in handles]


def _mig_instance(entry: str) -> Gpu | None:
    """A part of a GPU that has been divided with Multi-Instance GPU."""
    if not entry.startswith("MIG-"):
        return None
    try:
        handle = pynvml.nvmlDeviceGetHandleByUUID(entry)
        return _describe(handle, pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(handle))
    except pynvml.NVMLError:
        return None


def _describe(handle: object, whole_gpu: object) -> Gpu:
    major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(whole_gpu)
    shareable = pynvml.nvmlDeviceGetComputeMode(whole_gpu) == pynvml.NVML_COMPUTEMODE_DEFAULT
    return Gpu(
        pynvml.nvmlDeviceGetUUID(handle), pynvml.nvmlDeviceGetName(handle), f"{major}.{minor}", shareable
    )
