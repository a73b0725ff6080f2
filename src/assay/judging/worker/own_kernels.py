"""The worker's part in asking whether an output needs the candidate's own kernels."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext

import torch

from assay.checks.red_zones import RedZones
from assay.errors import MachineError
from assay.judging.protocol.worker import MAX_ACTIVITIES, MAX_REASON, Activity, KernelTrace
from assay.judging.runtime.model import Instance, Results
from assay.own_kernels.host import HostKernels
from assay.own_kernels.trace import KernelObserver, OwnFiles, Trace

_LONGEST_NAME = 200
_CALLS_BEFORE_A_CAPTURE = 4


class OwnKernelCalls:
    def __init__(self, device: torch.device, own: OwnFiles) -> None:
        self._device, self._own = device, own
        self._replays_graphs = False
        self._recaptured: Instance | None = None

    def profiled(self, call: Callable[[], Results], *, in_full: bool) -> tuple[Results, KernelTrace]:
        with ExitStack() as stack:
            try:
                trace = stack.enter_context(self._observer.timing(in_full=in_full))
            except MachineError as error:
                return call(), KernelTrace(error=str(error)[:MAX_REASON])
            results = call()
        self._recaptured = None
        self._replays_graphs = trace.out_of_reach and self._device.type == "cuda"
        return results, _described(trace)

    def disabled(
        self,
        call: Callable[[Instance], Results],
        instance: Instance,
        inputs: Sequence[torch.Tensor],
        load_again: Callable[[], Callable[[], Instance]],
    ) -> tuple[Results, KernelTrace]:
        """`load_again` runs the candidate's files anew, and returns what constructs it."""
        tensors = [*inputs, *instance.module.parameters(), *instance.module.buffers()]
        if self._replays_graphs and not self._recaptured:  # this time with the empty kernels
            try:
                construct = load_again()
                with self._observer.disabling(tensors):
                    self._recaptured = construct()
                    for _ in range(_CALLS_BEFORE_A_CAPTURE):
                        call(self._recaptured)
            except Exception:  # noqa: BLE001 - the candidate need not survive being loaded twice
                return [], KernelTrace(error="its CUDA graph could not be captured again")
        # Fresh memory is filled with NaN, since it might hold an earlier answer that is still right.
        with (
            nullcontext() if self._replays_graphs else RedZones(),
            self._observer.disabling(tensors) as trace,
        ):
            results = call(self._recaptured or instance)
        return results, _described(trace)

    @functools.cached_property
    def _observer(self) -> KernelObserver:
        if self._device.type == "cpu":
            return HostKernels(self._own)
        from assay.own_kernels.device import DeviceKernels

        return DeviceKernels(self._own)


def _described(trace: Trace) -> KernelTrace:
    longest = sorted(trace.times_ns.items(), key=lambda item: (not item[0][1], -item[1]))[:MAX_ACTIVITIES]
    activities = (
        Activity(
            name=name[:_LONGEST_NAME], own=own, time_ns=max(ns, 1), launches=trace.launches.get((name, own))
        )
        for (name, own), ns in longest
    )
    return KernelTrace(
        activities=tuple(activities), out_of_reach=trace.out_of_reach, only_wraps=trace.only_wraps
    )
