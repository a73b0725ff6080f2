"""The verdict of the problem's home benchmark: its seeds, its tolerance and its clock."""

from assay.checks import comparison
from assay.checks.checker import Mismatch
from assay.checks.draws import Draw
from assay.checks.probes import STOCK
from assay.checks.tolerance import Tolerance
from assay.formats.program import HomeRules
from assay.judging.court import Court
from assay.judging.examiner import Examiner
from assay.judging.messages import Done, TimeYourself
from assay.judging.side import Side
from assay.timing import scoring
from assay.verdict import Timing

_CALLS_IN_DEFAULT_TIMEOUT = 1000


def judge(court: Court) -> None:
    rules = court.program.home_rules()
    court.warn(
        "source-clock", "The time comes from a clock in the candidate's own process. Do not reward it."
    )
    for workload in court.problem.workloads:
        with court.stage("load", "Loading the candidate"):
            examiner = Examiner(court, workload)
            court.findings.workloads.append(examiner.record)
            court.instance(court.reference)
        with court.stage("stock", "Checking values"):
            calls_s = [_trial(examiner, seed, rules.tolerance) for seed in rules.trial_seeds]
            examiner.note(STOCK.id, "passed")
            court.give_up_if_too_slow(calls_s, len(calls_s) + rules.warm_up_calls + rules.timed_calls)
        court.instance(court.baseline)
        with court.stage("timing", "Timing"), court.exclusive():
            _time(examiner, rules)
        examiner.table.release()
    court.findings.passes_source_rules = True


def _trial(examiner: Examiner, seed: int, tolerance: float) -> float:
    """Returns the seconds of the candidate's turn."""
    court = examiner.court
    examiner.deal([Draw(STOCK, seed)], seed=seed)
    played = examiner.table.play(court.reference)
    court.extend_default_timeout(_CALLS_IN_DEFAULT_TIMEOUT * played.wall_ns / 1e9)
    court.await_candidate()
    examiner.table.reseed([seed + 1])  # there, the candidate's random numbers follow on from the reference's
    turn = examiner.table.play(court.candidate)
    expected, actual = played.outputs[0], turn.outputs[0]
    examiner.check_form(expected, actual)
    examiner.record.calls_checked += 1
    for name, want in expected.items():
        if not comparison.all_close(want, actual[name], tolerance):
            examiner.note(STOCK.id, "failed")
            found = comparison.compare(want, actual[name], Tolerance(tolerance, tolerance, elementwise=True))
            if found.mismatched:
                raise examiner.mismatch(Mismatch(name, found), want.shape, STOCK)
            raise examiner.refusal(
                f"{name} holds NaN, or lies just outside the tolerance of {tolerance:g}.", output=name
            )
    return turn.wall_ns / 1e9


def _time(examiner: Examiner, rules: HomeRules) -> None:
    court = examiner.court
    examiner.deal([Draw(STOCK, rules.seed)])

    def samples(side: Side) -> tuple[float, ...]:
        examiner.table.play(side)
        request = TimeYourself(warm_up_calls=rules.warm_up_calls, timed_calls=rules.timed_calls)
        if len(taken := side.ask(request, Done).samples_ns) != rules.timed_calls:
            raise side.violation("another number of timings than was asked for")
        return taken

    score = scoring.by_home_clock(samples(court.candidate), samples(court.baseline))
    examiner.record.speedup = score.speedup
    examiner.record.timing = Timing(candidate=score.candidate, baseline=score.baseline, stop="fixed_count")
