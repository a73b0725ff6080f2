"""Converts the gaps in the watcher's clock readings into another process's time on the GPU."""

import statistics
from dataclasses import dataclass, field

from assay.timing.estimates import Estimate, trimmed_mean

# The switch costs are measured around a one-element kernel, to which CUPTI gives 1.2 µs on an H200.
SMALLEST_KERNEL_NS = 1200.0


@dataclass(frozen=True)
class GapSample:
    gap_ns: int
    gaps: int
    preempted: int = 0
    """Gaps that lasted a whole time slice and were followed by another."""
    longest_run_ns: int = 0
    """The longest time for which the watcher ran before a gap."""
    still_busy: bool = False
    """Gaps were still coming when the watcher timed out."""


@dataclass
class SwitchCosts:
    """The GPU's cost of a context switch between processes. Measured on a trusted worker only."""

    first_samples_ns: list[float] = field(default_factory=list)
    gated_samples_ns: list[float] = field(default_factory=list)
    elapsed_samples_ns: list[float] = field(default_factory=list)
    """From the gate's opening to the worker's flag, without the watcher."""
    later_ns: float = 0.0
    """Each later switch. The first meets a cold cache, and subtracting that for all would reward gaps."""
    preemption_ns: float = 0.0
    """On top of a switch, for saving and restoring a kernel that fills the GPU."""

    def first(self, *, gated: bool = False) -> Estimate:
        samples = self.gated_samples_ns if gated else self.first_samples_ns
        return trimmed_mean([sample - SMALLEST_KERNEL_NS for sample in samples])

    def net_elapsed_ns(self, samples: list[float]) -> list[float]:
        if not self.elapsed_samples_ns:
            return []
        switch_ns = statistics.median(self.elapsed_samples_ns) - SMALLEST_KERNEL_NS
        return [max(sample - switch_ns, SMALLEST_KERNEL_NS) for sample in samples]

    def device_ns(self, samples: list[GapSample], *, gated: bool = False) -> list[float]:
        first = self.first(gated=gated).value

        def net_ns(sample: GapSample) -> float:
            switches_ns = first + (sample.gaps - 1) * self.later_ns + sample.preempted * self.preemption_ns
            return max(sample.gap_ns - switches_ns, sample.gaps * SMALLEST_KERNEL_NS / 2)

        return [net_ns(sample) if sample.gaps else SMALLEST_KERNEL_NS for sample in samples]
