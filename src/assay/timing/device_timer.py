"""Times a worker on the GPU from outside its process, with the watcher."""

import signal
import statistics
import time
from collections.abc import Callable

import torch

from assay.sandbox.process_control import ProcessControl
from assay.timing.gate import spin_until
from assay.timing.time_slices import SMALLEST_KERNEL_NS, GapSample, SwitchCosts
from assay.timing.timer import Device, GpuStaysBusy, QueuedCall, TrustedWorker, Turn
from assay.timing.watcher import shared_watcher

_DRAIN_TIMEOUT_NS = 2_000_000_000
_QUIET_SLICES = 1.15
_POLL_SLICES, _POLL_INTERVAL_S = 2, 0.03
_BUSY_POLLS = 10
_CALIBRATION_ROUNDS = 8
_KERNELS_IN_A_ROW = 4
_MOST_PREEMPTION_SHARE = 0.04
_WRITE_TIMEOUT_S = 0.5
_LONGEST_EXIT_S, _QUIET_AFTER_EXIT_S = 10.0, 0.5


class DeviceTimer:
    slowdown = 1.0

    def __init__(self, device: Device, worker: TrustedWorker) -> None:
        self.costs = SwitchCosts()
        self._device = device
        self._worker = worker
        self._watcher = shared_watcher()

    def calibrate(self) -> bool:
        """Measures the cost of a context switch. False if a kernel is not exactly one gap, as under MPS."""
        self._drain()
        known = self._watcher.warm_saving_ns is not None
        samples = [self._watch_kernels(1) for _ in range(_CALIBRATION_ROUNDS // (2 if known else 1))]
        clean = [sample for sample in samples if sample.gaps == 1]
        if len(clean) < 0.75 * len(samples):
            return False
        self._watcher.slice_ns = int(statistics.median(sample.longest_run_ns for sample in clean))
        self.costs.first_samples_ns += [sample.gap_ns for sample in clean]
        if self._watcher.warm_saving_ns is None:
            self._watcher.warm_saving_ns = self._measure_warm_saving()
        self.costs.later_ns = self.costs.first().value - self._watcher.warm_saving_ns
        return True

    def calibrate_gate(self) -> bool:
        """False if a kernel behind the gate is not exactly one gap."""
        is_clean = (self.recalibrate(gated=True) for _ in range(_CALIBRATION_ROUNDS))
        return any(len(self.costs.gated_samples_ns) >= _CALIBRATION_ROUNDS // 2 for _ in is_clean)

    def recalibrate(self, *, gated: bool) -> bool:
        """One more sample of the switch cost, which drifts with the clocks. False if it was disturbed."""
        sample = self.watch_gated(self._queue_kernel()) if gated else self._watch_kernels(1)
        if sample is None or sample.gaps != 1:
            return False
        (self.costs.gated_samples_ns if gated else self.costs.first_samples_ns).append(sample.gap_ns)
        return True

    def watch(self, call: Turn, *, trusted: bool) -> GapSample:
        """Times one call. Work that an untrusted worker leaves running is waited for, and counted."""
        return self._with_preemption_cost(self._watch(call, trusted=trusted))

    def watch_gated(self, call: QueuedCall) -> GapSample | None:
        """None if it does not end. The inputs come only once the watcher runs: a stream can wait for them."""
        self._unpin_cache()
        self._start(quiet_slices=0 if call.trusted else _QUIET_SLICES, timeout_ns=_DRAIN_TIMEOUT_NS)
        try:
            with torch.cuda.stream(self._watcher.beside):
                call.write_inputs()
                self._device.flush_cache()
            is_ready = spin_until(self._watcher.beside.query, _WRITE_TIMEOUT_S)
            has_ended = is_ready and call.gate.let_through(call.timeout_s)
            self._watcher.stop()
            call.snapshot()  # queued behind the watcher, which leaves no moment for an unseen kernel
        finally:
            sample = self._watcher.finish()
            self._device.synchronize()
            call.gate.open()
        if has_ended and sample.still_busy:
            raise GpuStaysBusy
        return self._with_preemption_cost(sample) if has_ended else None

    def elapsed_ns(self, call: QueuedCall) -> float | None:
        """From the gate's opening to the worker's flag. It holds a switch, and the copy engines' time."""
        self._unpin_cache()
        call.write_inputs()
        self._device.flush_cache()
        self._device.synchronize()
        start_ns = time.perf_counter_ns()
        has_ended = call.gate.let_through(call.timeout_s)
        elapsed_ns = time.perf_counter_ns() - start_ns
        call.snapshot()
        if has_ended and not call.trusted:
            self._drain()
        return elapsed_ns if has_ended else None

    def recalibrate_elapsed(self) -> None:
        if elapsed_ns := self.elapsed_ns(self._queue_kernel()):
            self.costs.elapsed_samples_ns.append(elapsed_ns)

    def call_ns(self, call: Turn, *, trusted: bool) -> float:
        """With warm caches. The fence takes time of its own, so it is charged to the baseline as well."""
        self._unpin_cache()
        return call() + fence() + (0 if trusted else self._drain().gap_ns)

    def await_quiet(self) -> None:
        """Waits for any kernels that an untimed call has left running."""
        self._drain()

    def is_quiet_within(self, seconds: float, heartbeat: Callable[[], None] = lambda: None) -> bool:
        deadline = time.monotonic() + seconds
        while self._is_busy():
            heartbeat()
            if time.monotonic() > deadline:
                return False
        return True

    def is_quiet_after_killing(self, worker: ProcessControl, heartbeat: Callable[[], None]) -> bool:
        """Work that goes on after the worker's exit is another process's."""
        worker.signal(signal.SIGKILL)
        deadline = time.monotonic() + _LONGEST_EXIT_S
        while not worker.has_ended() and time.monotonic() < deadline:
            heartbeat()
            time.sleep(_POLL_INTERVAL_S)
        return self.is_quiet_within(_QUIET_AFTER_EXIT_S)

    def stays_quiet_for(self, seconds: float, heartbeat: Callable[[], None]) -> bool:
        """Brief work, such as a desktop's, does not count."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if all(self._is_busy() for _ in range(_BUSY_POLLS)):
                return False
            heartbeat()
            time.sleep(_POLL_INTERVAL_S)
        return True

    def _is_busy(self) -> bool:
        """Samples briefly and sleeps if so, since a running watcher takes half of the GPU's time."""
        if is_busy := self._watch_idle(_POLL_SLICES * self._watcher.slice_ns).still_busy:
            time.sleep(_POLL_INTERVAL_S)
        return is_busy

    def _watch(self, call: Turn, *, trusted: bool) -> GapSample:
        self._unpin_cache()
        self._device.flush_cache()
        self._start(quiet_slices=0 if trusted else _QUIET_SLICES, timeout_ns=_DRAIN_TIMEOUT_NS)
        try:
            call()
        finally:
            sample = self._watcher.finish()
        if sample.still_busy:
            raise GpuStaysBusy
        return sample

    def _unpin_cache(self) -> None:
        self._device.synchronize()
        self._device.unpin_cache()

    def _drain(self) -> GapSample:
        sample = self._watch_idle(_DRAIN_TIMEOUT_NS)
        if sample.still_busy:
            raise GpuStaysBusy
        return sample

    def _watch_idle(self, timeout_ns: int) -> GapSample:
        self._start(quiet_slices=_QUIET_SLICES, timeout_ns=timeout_ns)
        return self._watcher.finish()

    def _start(self, *, quiet_slices: float, timeout_ns: int) -> None:
        quiet_ns = int(quiet_slices * self._watcher.slice_ns)
        self._watcher.start(quiet_ns=quiet_ns, timeout_ns=timeout_ns)

    def _queue_kernel(self) -> QueuedCall:
        self._worker.run_calibration("gated", 1)
        return QueuedCall(self._worker.gate, trusted=True)

    def _watch_kernels(self, count: int) -> GapSample:
        return self._watch(lambda: int(self._worker.run_calibration("kernels", count)), trusted=True)

    def _with_preemption_cost(self, sample: GapSample) -> GapSample:
        if sample.preempted:
            if self._watcher.preemption_ns is None:
                self._watcher.preemption_ns = self._measure_preemption()
            self.costs.preemption_ns = self._watcher.preemption_ns
        return sample

    def _measure_warm_saving(self) -> float:
        first_ns = self.costs.first().value
        samples = [self._watch_kernels(_KERNELS_IN_A_ROW) for _ in range(2)]
        later_ns = [
            (sample.gap_ns - first_ns - _KERNELS_IN_A_ROW * SMALLEST_KERNEL_NS) / (sample.gaps - 1)
            for sample in samples
            if sample.gaps > 1
        ]
        return first_ns - min(first_ns, *later_ns) if later_ns else 0.0

    def _measure_preemption(self) -> float:
        self._worker.run_calibration("long_kernel", 1)
        alone_ns = self._worker.run_calibration("long_kernel", 1)
        samples = [
            self._watch(lambda: int(self._worker.run_calibration("long_kernel", 1)), trusted=True)
            for _ in range(2)
        ]
        extras = [
            (watched_ns - alone_ns) / sample.preempted
            for sample, watched_ns in zip(samples, self.costs.device_ns(samples), strict=True)
            if sample.preempted
        ]
        # Capped, since a kernel with less state to save is preempted more cheaply and would gain the rest.
        return min(max(0.0, min(extras, default=0.0)), _MOST_PREEMPTION_SHARE * self._watcher.slice_ns)


def fence() -> int:
    """Waits for other processes' GPU work: our kernel runs once their queue or time slice has run out."""
    start = time.perf_counter_ns()
    torch.zeros(1, device="cuda").item()
    return time.perf_counter_ns() - start
