"""An NVIDIA GPU as a target. The coordinator makes the chosen GPU the only visible one."""

import functools
import os
from collections.abc import Callable

import torch
from cuda.bindings import driver

from assay.errors import MachineError
from assay.targets import gpus
from assay.targets.target import Fault, Result
from assay.verdict import Note

_FLUSH_BYTES = 256 << 20
_ILLEGAL_ACCESS_ERRORS = {700, 714, 716, 717}  # address, stack, alignment, address space


class CudaTarget:
    device = torch.device("cuda", 0)

    def start(self) -> None:
        try:
            torch.cuda.synchronize()
        except (RuntimeError, AssertionError) as error:
            raise MachineError(f"CUDA cannot start: {str(error).strip().splitlines()[0]}") from error

    def synchronize(self) -> None:
        torch._C._cuda_synchronize()  # torch.cuda.synchronize takes ten times as long to get there

    def flush_cache(self) -> None:
        self.flush_buffer.zero_()
        # A cache full of writes would add some 5 µs to the context switch after most kernels.
        self.flush_buffer.chunk(2)[0].sum()

    def unpin_cache(self) -> None:
        driver.cuCtxResetPersistingL2Cache()  # fails harmlessly on GPUs that cannot pin lines

    def lasting_fault(self) -> Fault | None:
        if not torch.cuda.is_initialized():
            return None
        error = int(driver.cuCtxSynchronize()[0])
        if error in _ILLEGAL_ACCESS_ERRORS:
            return "memory"
        return "other" if 700 <= error < 800 else None

    def release_cached_memory(self, if_above_bytes: int = 0) -> None:
        if not if_above_bytes or _cached_bytes() > if_above_bytes:
            torch.cuda.empty_cache()

    def release_workspaces(self) -> None:
        torch._C._cuda_clearCublasWorkspaces()  # each would keep the whole segment around it

    def reserved_bytes(self) -> int:
        return torch.cuda.memory_reserved()

    def memory_bytes(self) -> tuple[int, int]:
        return gpus.memory_bytes(os.environ["CUDA_VISIBLE_DEVICES"]) or torch.cuda.mem_get_info()

    def with_peak_memory(self, call: Callable[[], Result]) -> tuple[Result, int]:
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        return call(), torch.cuda.max_memory_allocated() - before

    def other_users(self) -> int:
        return gpus.process_count(os.environ["CUDA_VISIBLE_DEVICES"])

    def describe(self) -> dict[str, str | int]:
        properties = torch.cuda.get_device_properties(0)
        return {
            "device": properties.name,
            "architecture": f"sm_{properties.major}{properties.minor}",
            "device_memory_bytes": properties.total_memory,
            "multiprocessors": properties.multi_processor_count,
            "cuda": torch.version.cuda or "",
            "driver": gpus.driver_version(),
        }

    def disturbances(self) -> list[Note]:
        causes = gpus.throttle_causes(os.environ["CUDA_VISIBLE_DEVICES"])
        message = f"The GPU lowered its clocks during timing ({', '.join(causes)})."
        return [Note(id="gpu-throttled", message=message)] if causes else []

    @functools.cached_property
    def flush_buffer(self) -> torch.Tensor:
        size = max(_FLUSH_BYTES, 2 * torch.cuda.get_device_properties(0).L2_cache_size)
        self.release_cached_memory()  # or it would keep a larger segment, of which it became a part
        return torch.empty(size // 8, dtype=torch.int64, device=self.device)


def _cached_bytes() -> int:
    """In whole segments, since only those can be given back."""
    stats = torch.cuda.memory_stats_as_nested_dict()
    kinds = "reserved_bytes", "active_bytes", "inactive_split_bytes"
    reserved, active, split = (int(stats[kind]["all"]["current"]) for kind in kinds)
    return reserved - active - split
