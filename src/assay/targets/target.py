"""What the referee and the workers need from a target."""

from typing import Literal, Protocol

import torch

from assay.verdict import Note

Fault = Literal["memory", "other"]


class Target(Protocol):
    device: torch.device

    def start(self) -> None:
        """Do the slow part of getting ready. May be called again."""

    def synchronize(self) -> None:
        """Wait for all of this process's work on the device, on every stream."""

    def flush_cache(self) -> None:
        """Evict the inputs and the weights. The work may still be queued on return."""

    def unpin_cache(self) -> None:
        """Frees the lines that a kernel has marked to persist. Only for a device that is idle."""

    def lasting_fault(self) -> Fault | None:
        """Whether a kernel has left the device unusable for this process."""

    def release_cached_memory(self) -> None: ...

    def memory_bytes(self) -> tuple[int, int]:
        """What is free, and what there is."""

    def other_users(self) -> int:
        """Processes that hold the device, asked before this one does."""

    def describe(self) -> dict[str, str | int]: ...

    def disturbances(self) -> list[Note]:
        """What is spoiling measurements at this moment."""
