"""Ends a call early whose kernels alone would pass the time limit. No co-tenant can be timed beside it."""

from assay.judging.protocol.referee import Retry
from assay.judging.referee.context import EvalContext
from assay.judging.referee.errors import RetryNeeded, TooLongOnDevice
from assay.judging.referee.timing.measurement import LEAST_CALLS
from assay.sandbox import pausing


def watch(context: EvalContext) -> None:
    is_disturbed = context.retry.gpu_is_shared or "gpu-shared" in context.findings.warnings
    if context.target.device.type == "cuda" and not (is_disturbed or context.retry.has_waited_for_another):
        context.workers.candidate.on_long_turn = lambda: _check(context)


def _check(context: EvalContext) -> None:
    """With everybody stopped, only queued kernels run. They were its own if they end with its process."""
    from assay.timing.device_timer import DeviceTimer

    candidate = context.workers.candidate
    allowed_s = candidate.time.longest_call_s(LEAST_CALLS)
    with context.sharing.exclusive(for_timing=False):
        timer = DeviceTimer(context.target, context.workers.reference)
        with pausing.paused([candidate.control]):
            if timer.is_quiet_within(allowed_s, context.sharing.link.heartbeat):
                return
            if not timer.is_quiet_after_killing(candidate.control, context.sharing.link.heartbeat):
                raise RetryNeeded(Retry(cause="waited_for_another"))
    raise TooLongOnDevice(
        f"The kernels of one call were still running after {allowed_s:.3g} s, so the {LEAST_CALLS} calls of "
        f"a verdict would pass its limit of {candidate.time.limit_s:.3g} s."
    )
