"""How many verdicts and builds this machine runs at once."""

from assay.judging.coordinator.devices import Devices
from assay.targets import gpus, host
from assay.targets.gpus import Gpu
from assay.targets.lease import SLOTS

# What three processes with their contexts and libraries take, and room for small tensors.
_GPU_BYTES_A_SEAT = 6 << 30
_HOST_BYTES_A_GPU_SEAT = 4 << 30
_HOST_BYTES_A_CPU_SEAT = 1 << 30
_HOST_BYTES_A_BUILD = 3 << 30  # with torch's full headers
_MOST_SEATS = 8  # timing takes turns, and so does the start of a CUDA context


def seats(devices: Devices, workers: int | None, neighbours: int) -> list[Gpu | None]:
    """The device of each, in the order in which they should be filled."""
    cores, free = host.cores() // neighbours, host.memory_bytes()[0] // neighbours
    if not devices.gpus:
        return [None] * _bounded(workers, cores, free // _HOST_BYTES_A_CPU_SEAT)
    by_host = min(max(cores // 2, 2 * len(devices.gpus)), free // _HOST_BYTES_A_GPU_SEAT)
    counts = {
        gpu: _bounded(workers, by_host // len(devices.gpus), _free_bytes(gpu) // _GPU_BYTES_A_SEAT)
        for gpu in devices.gpus
    }
    return [gpu for rank in range(SLOTS) for gpu, count in counts.items() if rank < count]


def builders(devices: Devices, neighbours: int = 1) -> int:
    """A CUDA build runs its host and device passes side by side."""
    cores = host.cores() // (2 if devices.gpus else 1)
    return max(1, min(cores, host.memory_bytes()[0] // _HOST_BYTES_A_BUILD) // neighbours)


def _bounded(wanted: int | None, *limits: int) -> int:
    return min(wanted, SLOTS) if wanted else max(1, min(_MOST_SEATS, *limits))


def _free_bytes(gpu: Gpu) -> int:
    return (gpus.memory_bytes(gpu.uuid) or (0, 0))[0]
