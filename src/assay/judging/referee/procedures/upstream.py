"""`--rules source`: the verdict of the problem's upstream benchmark, by its seeds, tolerance and clock."""

from collections.abc import Sequence
from typing import NoReturn

from assay.checks import comparison
from assay.checks.compared import Mismatch
from assay.checks.drawing.inputs import InputSample
from assay.checks.probes import DEFAULT_INPUTS
from assay.checks.reruns import Outputs
from assay.errors import ProblemError
from assay.judging.referee.context import EvalContext
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.steps import own_kernels
from assay.judging.referee.timing import roof
from assay.judging.referee.worker_handle import WorkerHandle
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.problem import Workload
from assay.roof.work import Work
from assay.timing import scoring
from assay.timing.spec import TimerSpec
from assay.verdict import Status, Times, Timing

_CALLS_IN_DEFAULT_TIMEOUT = 1000


def judge(context: EvalContext) -> None:
    message = "The time comes from a clock in the candidate's own process. Do not reward it."
    context.findings.warn("source-clock", message)
    refusals = []
    for workload in context.workloads:
        try:
            with context.workload_scope(workload):
                _judge_workload(context, workload)
        except WorkerFault as fault:
            if not (context.upstream.judges_every_workload and fault.status is Status.WRONG_ANSWER):
                raise
            refusals.append(fault)
        context.runners.pop().release()
    if refusals:
        raise refusals[0]


def _judge_workload(context: EvalContext, workload: Workload) -> None:
    with context.stages.stage("load", "Loading the candidate"):
        checker = WorkloadChecker.unvalidated(context, workload)
    context.findings.note_upstream(workload, False)  # until all its calls have passed
    with context.stages.stage("stock", "Checking values"), checker.record.noting(DEFAULT_INPUTS.id):
        calls_s = [_trial(checker, seed) for seed in context.upstream.trial_seeds]
    if workload.timed:
        context.give_up_if_too_slow(calls_s, len(calls_s) + context.upstream.least_timed_calls)
        context.workers.baseline.await_model()
        with context.stages.stage("timing", "Timing"), context.sharing.exclusive():
            _time(checker)
    context.findings.note_upstream(workload, True)
    if workload is context.workloads[-1]:
        own_kernels.check([(checker, ())])


def _trial(checker: WorkloadChecker, seed: int) -> float:
    """Returns the seconds of the candidate's turn."""
    context, runner = checker.context, checker.oracle.runner
    checker.oracle.set_inputs([InputSample(DEFAULT_INPUTS, seed)], seed=seed)
    expected = runner.call(context.workers.reference)
    context.workers.candidate.time.extend_default(_CALLS_IN_DEFAULT_TIMEOUT * expected.wall_ns / 1e9)
    context.await_candidate(checker.oracle.workload)
    runner.seeds = (seed + 1,)  # upstream, the candidate's random numbers follow on from the reference's
    actual = checker.call_candidate()
    _check(checker, expected.outputs[0], actual.outputs[0])
    return actual.wall_ns / 1e9


def _check(checker: WorkloadChecker, expected: Outputs, actual: Outputs) -> None:
    if not expected:
        raise ProblemError("The reference returns no tensor, and the source's rules compare nothing else.")
    if checker.custom.scope != "values":
        checker.check_form(expected, actual)
    checker.record.calls_checked += 1
    result = checker.check_upstream(expected, actual)
    if not result.error:
        return
    if result.tolerance:
        want = expected[result.output]
        if (found := comparison.compare(want, actual[result.output], result.tolerance)).mismatched:
            raise checker.mismatch(Mismatch(result.output, found), want.shape, DEFAULT_INPUTS)
    raise checker.refusal(result.error, output=result.output)


def _time(checker: WorkloadChecker) -> None:
    context, record, workload = checker.context, checker.record, checker.oracle.workload
    sides = context.workers.candidate, context.workers.baseline
    timings = [context.upstream.time(workload, _Harness(checker, side)) for side in sides]
    score = scoring.by_upstream_clock(
        *(Times(scored_ns=each.scored_ns, call_samples_ns=tuple(each.samples_ns)) for each in timings)
    )
    record.speedup = score.speedup
    record.timing = Timing(candidate=score.candidate, baseline=score.baseline, stop=timings[0].stop)
    record.figures |= context.upstream.figures(workload, *timings)
    record.roof = roof.limit(checker, _work(checker)).roof(score.candidate.scored_ns)


def _work(checker: WorkloadChecker) -> Work | None:
    try:
        return checker.oracle.runner.call(checker.context.workers.reference, mode="inspected").reply.work
    except WorkerFault as fault:  # not all code runs under a dispatch mode
        if fault.fatal:
            raise
        return None


class _Harness:
    """The `TimingHarness` of one worker."""

    def __init__(self, checker: WorkloadChecker, worker: WorkerHandle) -> None:
        self.is_candidate = worker.role == "candidate"
        self._checker, self._oracle = checker, checker.oracle
        self._worker = worker
        self._outputs: Outputs = {}
        self.renew(checker.context.upstream.timing_seed)

    def time(self, timer: TimerSpec) -> Sequence[float]:
        self._checker.context.sharing.checkpoint()
        result = self._oracle.runner.call(self._worker, own_timer=timer)
        if len(result.reply.samples_ns) != timer.calls:
            raise self._worker.violation("another number of timings than was asked for")
        self._outputs = result.outputs[0]
        return result.reply.samples_ns

    def outputs(self) -> Outputs:
        return self._outputs

    def renew(self, seed: int) -> None:
        self._oracle.set_inputs([InputSample(DEFAULT_INPUTS, seed)])

    def check(self) -> None:
        expected = self._oracle.runner.call(self._checker.context.workers.reference)
        _check(self._checker, expected.outputs[0], self._outputs)

    def refuse(self, reason: str) -> NoReturn:
        raise self._checker.refusal(reason)
