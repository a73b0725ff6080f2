"""A profile as plain data. Its figures come from the candidate's own process, and must never be rewarded."""

from typing import Annotated, Literal

from pydantic import Field

from assay.verdict import Note, Part, Status, Versioned

_Amount = Annotated[float, Field(ge=0, lt=1e30)]
_Positive = Annotated[float, Field(ge=1e-9, lt=1e30)]


class Launch(Part):
    """A kernel with one launch shape, or on the CPU an operator. The figures are for one call."""

    id: str
    count: int = 1
    time_ns: _Amount
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    registers: int | None = None
    shared_bytes: int | None = None
    spill_bytes: int | None = None
    """A thread's local memory: spilled registers, and arrays that did not fit into any."""
    occupancy: _Amount | None = None
    """The share of a multiprocessor's warps that the launch can fill."""
    limited_by: str = ""


class Roofline(Part):
    bytes: _Positive
    """The least traffic: each input, parameter and output once."""
    flops: _Amount
    flops_from: Literal["problem", "reference"]
    bytes_per_s: _Positive
    flops_per_s: _Amount
    peak_bytes_per_s: _Positive
    peak_flops_per_s: _Positive
    peak_dtype: str
    uncounted: Annotated[tuple[str, ...], Field(max_length=100)] = ()
    """Operators that are missing from `flops`. Then the kernel may be bound by arithmetic after all."""

    @property
    def is_memory_bound(self) -> bool:
        return self.flops / self.bytes < self.peak_flops_per_s / self.peak_bytes_per_s

    @property
    def share_of_roof(self) -> float:
        return max(self.bytes_per_s / self.peak_bytes_per_s, self.flops_per_s / self.peak_flops_per_s)


class Counters(Part):
    """Nsight Compute's metrics for one launch."""

    id: str
    kernel: str
    values: dict[str, float]


class Measured(Part):
    time_ns: _Amount = 0.0
    kernels: Annotated[tuple[Launch, ...], Field(max_length=1000)] = ()
    roofline: Roofline | None = None
    ptx: str = ""
    sass: str = ""
    warnings: tuple[Note, ...] = ()


class Profile(Versioned, Measured):
    status: Status
    """The result of checking one call. A wrong answer is still profiled."""
    reason: str = ""
    detail: str = ""
    workload: str = ""
    machine: dict[str, str | int] = {}
    counters: tuple[Counters, ...] = ()
