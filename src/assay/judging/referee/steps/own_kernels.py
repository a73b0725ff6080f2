"""Asks whether the output needs a kernel of the candidate's own, by making those do nothing.

It comes after every check that can refuse, since the candidate may not survive that.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from assay.checks import comparison
from assay.checks.probes import DEFAULT_INPUTS, Probe
from assay.checks.reruns import Outputs
from assay.judging.options import DEFAULT_TIMEOUT_S
from assay.judging.protocol.worker import KernelTrace
from assay.judging.referee.errors import WorkerFault, is_candidates
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.verdict import NO_OWN_KERNEL, Kernel, OwnKernels, Status


def check(cases: Iterable[tuple[WorkloadChecker, Sequence[Probe]]]) -> None:
    """Each case is a workload with the probes that count on it. One that needs own kernels is enough."""
    found: list[OwnKernels] = []
    for checker, probes in cases:
        context = checker.context
        found.append(_examine(checker, probes))
        if found[-1].needed or not context.workers.candidate.is_usable:
            break
    best = context.findings.own_kernels = max(found, key=lambda each: (False, None, True).index(each.needed))
    if best.needed:  # on another workload it may have been unknown
        context.findings.warnings.pop("own-kernels-unknown", None)
    if (required := context.spec.options.require_own_kernels) is None:
        return
    reason = ""
    if required is not True and best.share < required:
        reason = f"Its own kernels take {best.share:.0%} of the time, and {required:.0%} is required."
    elif required and best.needed is False:
        reason = f"{NO_OWN_KERNEL} One is required."
    context.findings.workloads[-1].note("own-kernels", "failed" if reason else "passed")
    if reason:
        raise WorkerFault(Status.RULE_VIOLATION, reason)


def _examine(checker: WorkloadChecker, probes: Sequence[Probe]) -> OwnKernels:
    context = checker.context
    _allow_a_call(checker)
    trace = _profile(checker, probes)
    kernels = [
        Kernel(id=each.name, own=each.own, time_ns=each.time_ns, launches=each.launches)
        for each in trace.activities
    ]
    needed: bool | None = None if trace.out_of_reach or trace.error else False
    replays_graphs = trace.out_of_reach and context.target.device.type == "cuda"
    if replays_graphs or any(each.own for each in kernels):
        # The upstream rules may repeat their inputs, and then what an earlier call has left is right.
        needed, disabled = (
            _is_needed(checker, [*probes, DEFAULT_INPUTS]) if context.spec.is_strict else (None, trace)
        )
        if needed is False and disabled.only_wraps:
            kernels = [each for each in kernels if not each.own]
        trace = disabled
    if needed is None and context.spec.is_strict:
        cause = trace.error or "they could not be disabled, or the result could not be checked"
        context.findings.warn(
            "own-kernels-unknown", f"It is not known whether it needs kernels of its own: {cause}."
        )
    kernels.sort(key=lambda each: -each.time_ns)
    own_ns, total_ns = (
        sum(each.time_ns for each in kernels if each.own),
        sum(each.time_ns for each in kernels),
    )
    share = own_ns / total_ns if kernels else 0.0
    return OwnKernels(needed=needed, share=share, kernels=tuple(kernels), workload=checker.oracle.workload.id)


def _profile(checker: WorkloadChecker, probes: Sequence[Probe]) -> KernelTrace:
    """Where the trace can refuse a candidate, the call that it shows must be a right one too."""
    context, oracle = checker.context, checker.oracle
    is_required = context.spec.options.require_own_kernels is not None
    sample = oracle.next_sample(
        probes[0] if oracle.facts.is_constant_on_default_inputs and probes else DEFAULT_INPUTS
    )
    expected = oracle.expected(sample) if is_required or oracle.facts.has_state else None
    if expected is None:
        oracle.set_inputs([sample])
    try:
        actual = checker.call_candidate("profiled_in_full" if is_required else "profiled")
    except WorkerFault as fault:
        return KernelTrace(error=f"it fails under the profiler ({fault})"[:300])
    if expected and is_required:
        replace(checker, circumstance=", in the call that lists its kernels").check_alone(
            expected, actual, "profiled_in_full"
        )
    return actual.reply.kernels


def _is_needed(checker: WorkloadChecker, probes: Sequence[Probe]) -> tuple[bool | None, KernelTrace]:
    """A kernel such as a clamp matters on some values only, so the answer must stay right on all kinds."""
    oracle, needed, trace = checker.oracle, None, KernelTrace()
    checker = replace(checker, record=oracle.new_record(), explains=False)
    for probe in probes:
        if isinstance(expected := oracle.answer(oracle.next_sample(probe)), str):
            continue
        _allow_a_call(checker)
        try:
            actual = checker.call_candidate("without_own_kernels")
            trace = actual.reply.kernels
            if trace.error:
                return None, trace
            outputs = expected.outputs[0], actual.outputs[0]
            if _is_far_off(*outputs) and (
                not checker.custom.has_overruled or checker.check_upstream(*outputs).error
            ):
                return True, trace
            if checker.check_alone(expected, actual, "without_own_kernels"):
                needed = False
        except WorkerFault as fault:
            if not is_candidates(fault):
                raise
            return None if fault.status in (Status.TIMEOUT, Status.OUT_OF_MEMORY) else True, trace
        if trace.out_of_reach:
            return None, trace
    return needed, trace


def _allow_a_call(checker: WorkloadChecker) -> None:
    limit = checker.context.workers.candidate.time
    limit.allow(DEFAULT_TIMEOUT_S / 3 + 10 * limit.longest_turn_s)


def _is_far_off(expected: Outputs, actual: Outputs) -> bool:
    """As nearly every real kernel's output is now. This spares the full comparison's reruns."""
    for name, want in expected.items():
        if (got := actual.get(name)) is None or (got.shape, got.dtype) != (want.shape, want.dtype):
            continue
        if comparison.count_non_finite([got]) > comparison.count_non_finite([want]):
            return True
        is_blank = want.is_floating_point() and comparison.largest_magnitude([got]) == 0
        if is_blank and comparison.largest_magnitude([want]):
            return True
    return False
