"""Times a worker on the GPU from outside its process, with the watcher."""

import statistics
import time

import torch

from assay.timing.time_slices import SMALLEST_KERNEL_NS, GapSample, SwitchCosts
from assay.timing.timer import Device, GpuStaysBusy, TrustedWorker, Turn
from assay.timing.watcher import shared_watcher

_PATIENCE_NS = 2_000_000_000
_QUIET_SLICES = 1.15
_GLANCE_SLICES, _BETWEEN_GLANCES_S = 2, 0.03
_CALIBRATION_ROUNDS = 8
_TURNS_IN_A_ROW = 4
_MOST_PREEMPTION_SHARE = 0.04


class DeviceTimer:
    def __init__(self, device: Device, worker: TrustedWorker) -> None:
        self.costs = SwitchCosts()
        self._device = device
        self._worker = worker
        self._watcher = shared_watcher()

    def calibrate(self) -> bool:
        """False where a process's kernels do not show as exactly one gap, as under MPS."""
        self._drain()
        known = self._watcher.later_saving_ns is not None
        watches = [self._watch_kernels(1) for _ in range(_CALIBRATION_ROUNDS // (2 if known else 1))]
        clean = [watch for watch in watches if watch.gaps == 1]
        if len(clean) < 0.75 * len(watches):
            return False
        self._watcher.slice_ns = int(statistics.median(watch.longest_run_ns for watch in clean))
        self.costs.first_samples_ns += [watch.gap_ns for watch in clean]
        if self._watcher.later_saving_ns is None:
            self._watcher.later_saving_ns = self._measure_later_saving()
        self.costs.later_ns = self.costs.first.value - self._watcher.later_saving_ns
        return True

    def recalibrate(self) -> bool:
        """One more sample of the switch cost, which drifts with the clocks. False if it was disturbed."""
        watch = self._watch_kernels(1)
        if watch.gaps == 1:
            self.costs.first_samples_ns.append(watch.gap_ns)
        return watch.gaps == 1

    def watch(self, turn: Turn, *, trusted: bool) -> GapSample:
        """A trusted worker waits for its own work, so nobody need wait for what it might have left."""
        watch = self._watch(turn, trusted=trusted)
        if watch.preempted:
            if self._watcher.preemption_ns is None:
                self._watcher.preemption_ns = self._measure_preemption()
            self.costs.preemption_ns = self._watcher.preemption_ns
        return watch

    def call_ns(self, turn: Turn, *, trusted: bool) -> float:
        self._chill()
        self._device.synchronize()
        return turn() + (0 if trusted else self._drain().gap_ns)

    def await_quiet(self) -> None:
        """For what a turn that was not timed may have left running."""
        self._drain()

    def is_quiet_within(self, seconds: float) -> bool:
        """It only glances, since the watcher would take half the GPU from the kernel that it waits for."""
        deadline = time.monotonic() + seconds
        while self._idle_watch(_GLANCE_SLICES * self._watcher.slice_ns).still_busy:
            if time.monotonic() > deadline:
                return False
            time.sleep(_BETWEEN_GLANCES_S)
        return True

    def _watch(self, turn: Turn, *, trusted: bool) -> GapSample:
        self._chill()
        self._start(quiet_slices=0 if trusted else _QUIET_SLICES, patience_ns=_PATIENCE_NS)
        try:
            turn()
        finally:
            watch = self._watcher.finish()
        if watch.still_busy:
            raise GpuStaysBusy
        return watch

    def _chill(self) -> None:
        self._device.unpin_cache()
        self._device.flush_cache()

    def _drain(self) -> GapSample:
        watch = self._idle_watch(_PATIENCE_NS)
        if watch.still_busy:
            raise GpuStaysBusy
        return watch

    def _idle_watch(self, patience_ns: int) -> GapSample:
        self._start(quiet_slices=_QUIET_SLICES, patience_ns=patience_ns)
        return self._watcher.finish()

    def _start(self, *, quiet_slices: float, patience_ns: int) -> None:
        quiet_ns = int(quiet_slices * self._watcher.slice_ns)
        self._watcher.start(quiet_ns=quiet_ns, patience_ns=patience_ns)

    def _watch_kernels(self, count: int) -> GapSample:
        return self._watch(lambda: int(self._worker.run_calibration("kernels", count)), trusted=True)

    def _measure_later_saving(self) -> float:
        first_ns = self.costs.first.value
        watches = [self._watch_kernels(_TURNS_IN_A_ROW) for _ in range(2)]
        later_ns = [
            (watch.gap_ns - first_ns - _TURNS_IN_A_ROW * SMALLEST_KERNEL_NS) / (watch.gaps - 1)
            for watch in watches
            if watch.gaps > 1
        ]
        return first_ns - min(first_ns, *later_ns) if later_ns else 0.0

    def _measure_preemption(self) -> float:
        self._worker.run_calibration("long_kernel", 1)
        alone_ns = self._worker.run_calibration("long_kernel", 1)
        watches = [
            self._watch(lambda: int(self._worker.run_calibration("long_kernel", 1)), trusted=True)
            for _ in range(2)
        ]
        extras = [
            (watched_ns - alone_ns) / watch.preempted
            for watch, watched_ns in zip(watches, self.costs.device_ns(watches), strict=True)
            if watch.preempted
        ]
        # A kernel with less state to save costs less, and must not gain much from the difference.
        return min(max(0.0, min(extras, default=0.0)), _MOST_PREEMPTION_SHARE * self._watcher.slice_ns)


def fence() -> int:
    """A kernel of our own runs only when another process's queue is empty or its time slice is over."""
    start = time.perf_counter_ns()
    torch.zeros(1, device="cuda").item()
    return time.perf_counter_ns() - start
