"""Why an accepted kernel is no faster, as far as its verdict shows."""

import re
from collections.abc import Iterator

from rich.filesize import decimal

from assay.text import counted, duration, one_line
from assay.timing import wording
from assay.verdict import Kernel, Verdict

_NEAR_THE_ROOF = 0.8
_SHORT_LAUNCH_NS = 2000
_NOTABLE_SHARE = 0.05
_MOST_KERNELS = 3
_STACK_OF_MATH_CALLS = 40  # bytes: what a double's `sin` reserves for huge arguments


def of_roof(verdict: Verdict) -> str:
    """Which of the device's limits the work meets first, and how far the candidate is from it."""
    if not (roof := verdict.roof):
        return ""
    reached = f"It reaches {wording.roof(roof)}{', on its longest workload' * bool(verdict.workloads[1:])}."
    if roof.uncounted or roof.share > 1:  # the bound is not known
        return reached
    if roof.limit == "arithmetic" and roof.peak_flops_per_s:
        work, least_ns = f"{roof.flops:.3g} operations", roof.flops / roof.peak_flops_per_s * 1e9
    else:
        work, least_ns = decimal(round(roof.bytes)), roof.bytes / roof.peak_bytes_per_s * 1e9
    if verdict.target == "cuda" and least_ns < _SHORT_LAUNCH_NS:
        return f"{reached} The work is so small that launches bound it, and not {roof.limit}."
    bound = f"{reached} The work is bound by {roof.limit}"
    if roof.share >= _NEAR_THE_ROOF and verdict.speedup and verdict.speedup.high >= 1:
        return f"{bound}, so little is left to gain."
    return f"{bound}: its {work} would take {duration(least_ns)} at the peak."


def of_kernels(verdict: Verdict) -> str:
    """How one call's time divides. Only shares are given, since the call ran beside other verdicts."""
    if not (own := verdict.own_kernels) or not (notable := _notable(verdict)):
        return ""
    launches = sum(each.launches.count for each in own.kernels if each.launches)
    where = f" on {one_line(own.workload) or 'one workload'}" if verdict.workloads[1:] else ""
    count = f" makes {launches:,} launch{'es' * (launches > 1)}, and" if launches else ""
    parts = (f"{share:.0%} in {_name(each)} ({_origin(each)})" for each, share in notable)
    return f"A call{where}{count} spends {', '.join(parts)}."


def of_launches(verdict: Verdict) -> Iterator[str]:
    """What holds back those of its own GPU kernels that take a notable share of the time."""
    # Of several workloads, the one that was traced may simply be small.
    multiprocessors = None if verdict.workloads[1:] else verdict.machine.get("multiprocessors")
    for kernel, _ in _notable(verdict):
        if not (kernel.own and (found := kernel.launches)):
            continue
        if found.spill_bytes and found.spill_bytes > _STACK_OF_MATH_CALLS:
            yield (
                f"{_name(kernel)} spills: beside {found.registers} registers, each thread keeps "
                f"{found.spill_bytes:,} bytes in slow local memory. Arrays indexed at run time go there too."
            )
        if isinstance(multiprocessors, int) and 2 * found.blocks < multiprocessors:
            grid = f"{counted(found.blocks, 'block')} of {counted(found.threads, 'thread')}"
            yield f"{_name(kernel)} has {grid}, so most of the {multiprocessors} multiprocessors are idle."


def _notable(verdict: Verdict) -> list[tuple[Kernel, float]]:
    kernels = verdict.own_kernels.kernels if verdict.own_kernels else ()
    total_ns = sum(each.time_ns for each in kernels) or 1
    longest = sorted(kernels, key=lambda each: -each.time_ns)[:_MOST_KERNELS]
    return [(each, share) for each in longest if (share := each.time_ns / total_ns) >= _NOTABLE_SHARE]


def _name(kernel: Kernel) -> str:
    """ATen's kernels share a few templates, and only their functor says what they do."""
    name = wording.kernel_name(kernel.id)
    template = re.match(r"[^<(]*", name)
    functor = None if kernel.own else re.search(r"<.*?(\w*(?:Functor|_kernel_cuda|Ops)\w*)", name)
    short = (template[0].strip() if template else "") or name
    return f"{short[:48]}<{functor[1][:32]}>" if functor else short[:48]


def _origin(kernel: Kernel) -> str:
    count = kernel.launches.count if kernel.launches else 1
    return ("own" if kernel.own else "library") + f", {count:,} launches" * (count > 1)
