"""Turns the gaps that the watcher saw into a process's time on the GPU."""

from dataclasses import dataclass, field

from assay.timing.estimates import Estimate, trimmed_mean

# The costs below are measured round a one-element kernel. CUPTI gives it 1.2 µs on an H200.
SMALLEST_KERNEL_NS = 1200.0


@dataclass(frozen=True)
class GapSample:
    gap_ns: int
    gaps: int
    preempted: int = 0
    """Turns that used up their time slice and were followed by another."""
    longest_run_ns: int = 0
    """The watcher's longest turn that ended in a gap."""
    still_busy: bool = False
    """Gaps kept coming for as long as the watcher was willing to wait."""


@dataclass
class SwitchCosts:
    """What the GPU spends on changing between processes. Measured on a trusted worker only."""

    first_samples_ns: list[float] = field(default_factory=list)
    later_ns: float = 0.0
    """Less than the first, which meets a cold cache. Taking the first for all would reward extra turns."""
    preemption_ns: float = 0.0
    """On top of a switch, for saving and restoring a kernel that fills the GPU."""

    @property
    def first(self) -> Estimate:
        return trimmed_mean([sample - SMALLEST_KERNEL_NS for sample in self.first_samples_ns])

    def device_ns(self, watches: list[GapSample]) -> list[float]:
        first = self.first.value
        return [
            max(
                watch.gap_ns
                - first
                - (watch.gaps - 1) * self.later_ns
                - watch.preempted * self.preemption_ns,
                max(watch.gaps, 1) * SMALLEST_KERNEL_NS / 2,
            )
            if watch.gaps
            else SMALLEST_KERNEL_NS
            for watch in watches
        ]
