"""Holds a call's time against the least that its work can take on this device."""

from dataclasses import dataclass
from typing import Literal, get_args

from assay.roof.peaks import Peaks
from assay.roof.work import Work
from assay.verdict import Arithmetic, Roof

# Every device does this many operations while it moves a byte, so less needs no measurement.
_LEAST_RIDGE = 1.0
# Caches, a structured matrix or a quicker type explain a time below the limit, but not below half of it.
_PLAUSIBLE_SHARE = 2.0


def product_type(work: Work, met: Arithmetic | None = None) -> Arithmetic:
    """`met` is the precision that a kernel's results have, which may show a coarser type at work."""
    if not work.matrix_flops:
        return _scalar_type(work)
    used = "bf16" if met == "fp8" else met  # a result in fp8 says little about the products
    return max(work.arithmetic, used or "fp64", key=get_args(Arithmetic).index)


def _scalar_type(work: Work) -> Arithmetic:
    return "fp64" if work.arithmetic == "fp64" else "fp32"


@dataclass(frozen=True)
class Limit:
    work: Work
    arithmetic: Arithmetic
    bytes_per_s: float
    flops_per_s: float | None
    memory_ns: float
    arithmetic_ns: float

    @classmethod
    def of(cls, work: Work, peaks: Peaks, met: Arithmetic | None = None, *, anew: bool = False) -> "Limit":
        parts = [
            (work.matrix_flops, peaks.available(product_type(work, met))),
            (work.other_flops, _scalar_type(work)),
        ]
        times = [
            (flops / peaks.flops_per_s(kind, anew=anew) * 1e9, kind)
            for flops, kind in parts
            if flops > _LEAST_RIDGE * work.bytes
        ]
        arithmetic_ns, kind = max(times, default=(0.0, parts[0][1]))
        bytes_per_s = peaks.bytes_per_s(anew=anew)
        flops_per_s = peaks.flops_per_s(kind) if times else None
        return cls(work, kind, bytes_per_s, flops_per_s, work.bytes / bytes_per_s * 1e9, arithmetic_ns)

    @property
    def certain_ns(self) -> float:
        """The part of the limit that no shortcut avoids."""
        memory_ns = self.work.certain_bytes / self.bytes_per_s * 1e9
        return max(memory_ns, self.arithmetic_ns if self.work.shape == "product" else 0.0)

    def is_implausible(self, time_ns: float) -> bool:
        return time_ns * _PLAUSIBLE_SHARE < self.certain_ns

    def roof(self, time_ns: float) -> Roof:
        limit: Literal["memory", "arithmetic"] = (
            "arithmetic" if self.arithmetic_ns > self.memory_ns else "memory"
        )
        return Roof(
            share=max(self.memory_ns, self.arithmetic_ns) / time_ns,
            limit=limit,
            bytes=self.work.bytes,
            flops=self.work.flops,
            arithmetic=self.arithmetic,
            peak_bytes_per_s=self.bytes_per_s,
            peak_flops_per_s=self.flops_per_s,
            uncounted=self.work.uncounted,
        )
