"""What a verdict says about speed, in the same words for the terminal, reports and feedback."""

from rich.filesize import decimal

from assay.text import duration, one_line
from assay.verdict import PeakMemory, Roof, Speedup, Verdict

_ABOUT_THE_SAME = 1.1


def is_too_noisy(speedup: Speedup) -> bool:
    """The interval holds 1, and also a difference of a size that would matter."""
    is_narrow = speedup.low * _ABOUT_THE_SAME >= 1 and speedup.high <= _ABOUT_THE_SAME
    return speedup.low <= 1 <= speedup.high and not is_narrow


def shortfall(verdict: Verdict, least: float) -> str:
    """For an accepted verdict. Empty if its whole interval lies at `least` or above."""
    if (speedup := verdict.speedup) is None:
        return "It is right, but no workload was timed."
    interval = f"{speedup.value:.3g}x (95% interval {speedup.low:.3g} to {speedup.high:.3g})"
    return f"It is right, but runs at {interval}, and {least:g}x is required." if speedup.low < least else ""


def end_to_end(verdict: Verdict) -> str:
    """Empty where the speed-up holds the host's time already."""
    if not (verdict.speedup and verdict.speedup.clock == "device" and (found := verdict.speedup_end_to_end)):
        return ""
    figure = f"{found.low:.3g}x to {found.high:.3g}x" if is_too_noisy(found) else f"{found.value:.3g}x"
    return f"{figure} end to end, with the host's work. {_launch_bound(verdict)}".strip()


def _launch_bound(verdict: Verdict) -> str:
    timed = [each.timing.candidate for each in verdict.workloads if each.timing]
    if not (bound := [each for each in timed if each.is_launch_bound]):
        return ""
    where = f" on {len(bound)} of {len(timed)} workloads" if timed[1:] else ""
    call, device = (duration(each or 0) for each in (bound[0].call_ns, bound[0].device_ns))
    figures = f"Back to back, a call takes {call}, of which the GPU works for {device}."
    return f"It is bound by its launcher{where}. {'' if timed[1:] else figures}".strip()


def roof(found: Roof) -> str:
    peak = "memory bandwidth" if found.limit == "memory" else f"{found.arithmetic} arithmetic"
    share = f"{found.share:.0%}" if found.share >= 0.01 else "under 1%"
    if found.uncounted:
        return f"{share} of the device's {peak}, not counting operations in {', '.join(found.uncounted)}"
    return f"{share} of the device's {peak}"


def peak_memory(found: PeakMemory) -> str:
    return f"{decimal(found.candidate)} in a call, against the baseline's {decimal(found.baseline)}"


def kernel_name(name: str) -> str:
    """Without the prefixes that most C++ kernels share."""
    return (
        one_line(name)
        .removeprefix("void ")
        .replace("at::native::", "")
        .replace("(anonymous namespace)::", "")
    )
