"""Launches the watcher kernel, which measures how long other processes have the GPU."""

import ctypes
import functools
from importlib import resources

import torch
from cuda.bindings import driver

from assay.errors import MachineError
from assay.timing.driver_calls import checked
from assay.timing.gate import spin_until
from assay.timing.time_slices import GapSample

_STARTED, _STOP, _GAP_NS, _GAPS, _STILL_BUSY, _LONGEST_RUN_NS, _PREEMPTED = range(7)
_LEAST_GAP_NS = 20_000
_LONGEST_SLICE_NS = 20_000_000
_START_TIMEOUT_S = 30.0


class Watcher:
    def __init__(self) -> None:
        self._pinned = torch.zeros(8, dtype=torch.int64).pin_memory()
        self._mailbox = (ctypes.c_int64 * 8).from_address(self._pinned.data_ptr())
        self.slice_ns = _LONGEST_SLICE_NS
        """The GPU's time slice, as last measured."""
        self.warm_saving_ns: float | None = None
        """How much less than the first switch a later one costs, once that has been measured."""
        self.preemption_ns: float | None = None
        """What a preemption costs beyond a switch, once that has been measured."""
        ptx = resources.files(__package__).joinpath("watcher.ptx").read_bytes()
        module = checked(driver.cuModuleLoadData(ptx + b"\0"))
        self._kernel = checked(driver.cuModuleGetFunction(module, b"watcher"))
        stream = checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value))
        self.beside = torch.cuda.ExternalStream(int(stream))
        """A stream whose work runs while the watcher does."""

    def start(self, *, quiet_ns: int, timeout_ns: int) -> None:
        """Returns once the watcher kernel runs, which is after all work queued before it.

        After `stop` it waits for `quiet_ns` without a gap, but no longer than `timeout_ns`.
        """
        self._mailbox[_STARTED] = self._mailbox[_STOP] = 0
        values = (self._pinned.data_ptr(), _LEAST_GAP_NS, self.slice_ns, quiet_ns, timeout_ns)
        arguments = (values, (ctypes.c_uint64,) * len(values))
        stream = torch.cuda.current_stream().cuda_stream
        checked(driver.cuLaunchKernel(self._kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, 0))
        if not spin_until(lambda: self._mailbox[_STARTED], _START_TIMEOUT_S):
            self.stop()
            raise MachineError(f"The GPU did not start a kernel within {_START_TIMEOUT_S:.0f} s.")

    def stop(self) -> None:
        """Returns at once. Until this is called, nothing may wait for the whole device."""
        self._mailbox[_STOP] = 1

    def finish(self) -> GapSample:
        self.stop()
        torch.cuda.current_stream().synchronize()
        counts = (self._mailbox[field] for field in (_GAP_NS, _GAPS, _PREEMPTED, _LONGEST_RUN_NS))
        gap_ns, gaps, preempted, longest_run_ns = counts
        return GapSample(gap_ns, gaps, preempted, longest_run_ns, bool(self._mailbox[_STILL_BUSY]))


@functools.cache
def shared_watcher() -> Watcher:
    return Watcher()
