"""The verdict of the problem's home benchmark: its seeds, its tolerance and its clock."""

from collections.abc import Sequence
from typing import NoReturn

from assay.checks import comparison
from assay.checks.checker import Mismatch, Outputs
from assay.checks.inputs import InputSample
from assay.checks.probes import DEFAULT_INPUTS
from assay.judging.referee.context import Court
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.worker_handle import Side
from assay.judging.referee.workload_checker import Examiner
from assay.problem import Workload
from assay.timing import scoring
from assay.timing.spec import TimerSpec
from assay.verdict import Status, Times, Timing

_CALLS_IN_DEFAULT_TIMEOUT = 1000


def judge(court: Court) -> None:
    court.warn(
        "source-clock", "The time comes from a clock in the candidate's own process. Do not reward it."
    )
    refusals = []
    for workload in court.workloads:
        try:
            with court.hearing(workload):
                _judge_workload(court, workload)
        except WorkerFault as fault:
            if not (court.home.judges_every_workload and fault.status is Status.WRONG_ANSWER):
                raise
            refusals.append(fault)
        court.tables[-1].release()
    if refusals:
        raise refusals[0]


def _judge_workload(court: Court, workload: Workload) -> None:
    with court.stage("load", "Loading the candidate"):
        examiner = Examiner(court, workload)
        court.findings.workloads.append(examiner.record)
        court.instance(court.reference)
    court.note_home_verdict(workload, False)  # until all its calls have passed
    with court.stage("stock", "Checking values"), examiner.noting(DEFAULT_INPUTS.id):
        calls_s = [_trial(examiner, seed) for seed in court.home.trial_seeds]
    if workload.timed:
        court.give_up_if_too_slow(calls_s, len(calls_s) + court.home.least_timed_calls)
        court.instance(court.baseline)
        with court.stage("timing", "Timing"), court.exclusive():
            _time(examiner)
    court.note_home_verdict(workload, True)


def _trial(examiner: Examiner, seed: int) -> float:
    """Returns the seconds of the candidate's turn."""
    court = examiner.court
    examiner.deal([InputSample(DEFAULT_INPUTS, seed)], seed=seed)
    played = examiner.table.play(court.reference)
    court.extend_default_timeout(_CALLS_IN_DEFAULT_TIMEOUT * played.wall_ns / 1e9)
    court.await_candidate()
    examiner.table.reseed([seed + 1])  # there, the candidate's random numbers follow on from the reference's
    turn = examiner.table.play(court.candidate)
    _check(examiner, played.outputs[0], turn.outputs[0])
    return turn.wall_ns / 1e9


def _check(examiner: Examiner, expected: Outputs, actual: Outputs) -> None:
    if examiner.court.home.checker_scope != "values":
        examiner.check_form(expected, actual)
    examiner.record.calls_checked += 1
    opinion = examiner.home_opinion(expected, actual)
    if not opinion.error:
        return
    if opinion.tolerance:
        want = expected[opinion.output]
        if (found := comparison.compare(want, actual[opinion.output], opinion.tolerance)).mismatched:
            raise examiner.mismatch(Mismatch(opinion.output, found), want.shape, DEFAULT_INPUTS)
    raise examiner.refusal(opinion.error, output=opinion.output)


def _time(examiner: Examiner) -> None:
    court, record = examiner.court, examiner.record
    clocked = [
        court.home.time(examiner.workload, _Stand(examiner, side))
        for side in (court.candidate, court.baseline)
    ]
    score = scoring.by_home_clock(
        *(Times(scored_ns=each.scored_ns, call_samples_ns=tuple(each.samples_ns)) for each in clocked)
    )
    record.speedup = score.speedup
    record.timing = Timing(candidate=score.candidate, baseline=score.baseline, stop=clocked[0].stop)
    record.figures |= court.home.figures(examiner.workload, *clocked)


class _Stand:
    def __init__(self, examiner: Examiner, side: Side) -> None:
        self.is_candidate = side.role == "candidate"
        self._examiner = examiner
        self._side = side
        self._outputs: Outputs = {}
        self.renew(examiner.court.home.timing_seed)

    def time(self, clocking: TimerSpec) -> Sequence[float]:
        self._examiner.court.heartbeat()
        played = self._examiner.table.play(self._side, clocking=clocking)
        if len(played.reply.samples_ns) != clocking.calls:
            raise self._side.violation("another number of timings than was asked for")
        self._outputs = played.outputs[0]
        return played.reply.samples_ns

    def outputs(self) -> Outputs:
        return self._outputs

    def renew(self, seed: int) -> None:
        self._examiner.deal([InputSample(DEFAULT_INPUTS, seed)])

    def check(self) -> None:
        examiner = self._examiner
        _check(examiner, examiner.table.play(examiner.court.reference).outputs[0], self._outputs)

    def refuse(self, reason: str) -> NoReturn:
        raise self._examiner.refusal(reason)
