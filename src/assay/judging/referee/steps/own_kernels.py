"""A profiled call, which shows how much of the time goes to the candidate's own kernels."""

from assay.checks.probes import DEFAULT_INPUTS
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.verdict import Kernel, OwnKernels, Status


def check(checker: WorkloadChecker) -> None:
    findings, required = checker.context.findings, checker.context.spec.options.require_own_kernels
    if required is None or findings.own_kernels:
        return
    _, result = checker.check_probe(DEFAULT_INPUTS, "profiled")
    activities = result.reply.activities if result else ()
    kernels = tuple(Kernel(id=each.name, own=each.own, time_ns=each.time_ns) for each in activities)
    total_ns = sum(kernel.time_ns for kernel in kernels)
    share = sum(kernel.time_ns for kernel in kernels if kernel.own) / total_ns if kernels else 0.0
    findings.own_kernels = OwnKernels(share=share, kernels=kernels)
    checker.record.note("own-kernels", "passed" if share >= required else "failed")
    if share < required:
        reason = f"Its own kernels take {share:.0%} of the time, and {required:.0%} is required."
        raise WorkerFault(Status.RULE_VIOLATION, reason)
