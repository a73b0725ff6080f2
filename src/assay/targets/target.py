"""What the referee and the workers need from a target."""

from collections.abc import Callable
from typing import Literal, Protocol, TypeVar

import torch

from assay.verdict import Note

Fault = Literal["memory", "other"]
Result = TypeVar("Result")


class Target(Protocol):
    device: torch.device

    @property
    def flush_buffer(self) -> torch.Tensor:
        """Scratch memory that is larger than the caches."""

    def start(self) -> None:
        """Initialise the device, such as its CUDA context. May be called again."""

    def synchronize(self) -> None:
        """Wait for all of this process's work on the device, on every stream."""

    def flush_cache(self) -> None:
        """Evict the inputs and the weights from the caches. The work may still be queued on return."""

    def unpin_cache(self) -> None:
        """Reset the L2 lines that a kernel has marked as persisting. The device must be idle."""

    def lasting_fault(self) -> Fault | None:
        """The sticky error, if a kernel has left the device unusable for this process."""

    def release_cached_memory(self, if_above_bytes: int = 0) -> None:
        """What torch's allocator holds for later use."""

    def release_workspaces(self) -> None:
        """Those of libraries. No CUDA graph that was captured before may be replayed afterwards."""

    def reserved_bytes(self) -> int:
        """What torch's allocator holds of a GPU's memory in this process."""

    def memory_bytes(self) -> tuple[int, int]:
        """Free and total memory."""

    def with_peak_memory(self, call: Callable[[], Result]) -> tuple[Result, int]:
        """Also the most bytes that torch has held meanwhile, beyond those before."""

    def other_users(self) -> int:
        """How many processes have a context on the device. Ask before this one creates its own."""

    def describe(self) -> dict[str, str | int]: ...

    def disturbances(self) -> list[Note]:
        """Warnings about what is disturbing measurements right now, such as throttling."""
