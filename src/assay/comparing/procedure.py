"""Judges each candidate, and then times each right one beside the first until the difference is clear."""

import statistics
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from assay.comparing import pace
from assay.comparing.plan import Entrant
from assay.comparing.record import ComparedCandidate, ComparedWorkload, Comparison
from assay.judging.api import with_replay
from assay.judging.scheduler import JobHandle, Scheduler
from assay.verdict import Speedup, Status, Verdict, WorkloadResult

_BUDGET_FACTOR = 20  # times a verdict's, since most of a run is the start of its processes
_MAY_BE_THE_OTHERS_FAULT = Status.UNJUDGEABLE, Status.OUT_OF_MEMORY, Status.TIMEOUT


@dataclass
class _Standing:
    entrant: Entrant
    verdict: Verdict
    runs: list[Verdict] = field(default_factory=list)
    """In every second one it was the baseline, so that neither role favours it."""
    note: str = ""

    def ratio(self, workload: int | None = None) -> Speedup:
        found = [run.speedup if workload is None else _timed(run)[workload].speedup for run in self.runs]
        ratios = [pace.inverse(each) if number % 2 else each for number, each in enumerate(found) if each]
        return pace.combined(ratios)

    def firsts_times_ns(self, workload: int) -> list[float]:
        timings = enumerate(_timed(run)[workload].timing for run in self.runs)
        return [
            (each.candidate if number % 2 else each.baseline).scored_ns for number, each in timings if each
        ]

    @property
    def needs_runs(self) -> bool:
        if self.note or not (self.verdict.speedup and self.entrant.against_first):
            return False
        if not self.runs:
            return True
        spent_s = sum(run.seconds["total"] - run.seconds.get("waiting", 0) for run in self.runs)
        has_time = (
            len(self.runs) < pace.LEAST_RUNS
            or spent_s < _BUDGET_FACTOR * self.entrant.job.options.time_budget
        )
        return has_time and len(self.runs) < pace.MOST_RUNS and pace.pace(self.ratio()) == "unclear"


def run(entrants: Sequence[Entrant], scheduler: Scheduler, handle: JobHandle) -> Comparison:
    verdicts = _results([scheduler.submit(each.job, handle=handle) for each in entrants])
    first, *others = standings = [_Standing(*each) for each in zip(entrants, verdicts, strict=True)]
    while first.verdict.speedup and (undecided := [each for each in others if each.needs_runs]):
        handle.progress(f"Timing beside {first.entrant.name}, run {len(undecided[0].runs) + 1}")
        quiet = replace(handle, progress=lambda _: None)
        jobs = [job for each in undecided for job in each.entrant.against_first]
        runs = _results([scheduler.submit(job, handle=quiet) for job in jobs])
        for each, pair in zip(undecided, zip(runs[::2], runs[1::2], strict=True), strict=True):
            _record(each, first, pair)
    return Comparison(
        candidates=tuple(_conclude(each, first, others) for each in standings), seed=entrants[0].job.seed
    )


def _results(futures: Sequence[Future[Verdict]]) -> list[Verdict]:
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def _record(own: _Standing, first: _Standing, pair: tuple[Verdict, Verdict]) -> None:
    for judged, run in zip((own, first), pair, strict=True):
        if run.status in _MAY_BE_THE_OTHERS_FAULT:
            own.note = run.reason
        elif not run.accepted:  # every timed call is checked, and a race can show at any time
            kept = {key: getattr(judged.verdict, key) for key in ("options", "replay", "hashes")}
            judged.verdict = run.model_copy(update=kept)
    for other, run in zip((first, own), pair, strict=True):
        for warning in (each for each in run.warnings if each.id == "baseline-differs"):
            own.note = f"{other.entrant.name} was timed as the baseline. {warning.message}"
    if all(run.speedup for run in pair):
        own.runs += pair
    else:
        own.note = own.note or "One of the two failed when they were timed together."


def _conclude(own: _Standing, first: _Standing, others: Sequence[_Standing]) -> ComparedCandidate:
    verdict, entrant = own.verdict, own.entrant
    ratio, note = _over_first(own, first), own.note
    if verdict.accepted and ratio is None:
        note = note or "It was not timed beside the first candidate, which has no time."
    workloads = []
    for number, workload in enumerate(_timed(verdict)):
        assert workload.timing
        own_ratio, time_ns = (
            own.ratio(number) if ratio and own.runs else ratio,
            workload.timing.candidate.scored_ns,
        )
        # From the ratio, since the machine's speed may drift from one pair's runs to the next.
        if own_ratio and (firsts_ns := [time for each in others for time in each.firsts_times_ns(number)]):
            time_ns = statistics.median(firsts_ns) / own_ratio.value
        workloads.append(
            ComparedWorkload(
                id=workload.id,
                time_ns=time_ns,
                over_first=own_ratio,
                against_first=pace.pace(own_ratio) if own_ratio else "unclear",
            )
        )
    return ComparedCandidate(
        candidate=entrant.name,
        status=verdict.status,
        speedup=verdict.speedup,
        against_first=pace.pace(ratio) if ratio else "unclear",
        over_first=ratio,
        runs=len(own.runs),
        note=note,
        sweep=entrant.setting,
        workloads=tuple(workloads),
        verdict=with_replay(
            entrant.job, verdict.model_copy(update={"replay": entrant.replay or verdict.replay})
        ),
    )


def _over_first(own: _Standing, first: _Standing) -> Speedup | None:
    if not (own.verdict.speedup and first.verdict.speedup) or own.note:
        return None
    if own is first:
        return Speedup(value=1, low=1, high=1, clock=own.verdict.speedup.clock)
    # Modelled cycles do not differ between processes, so their verdicts suffice.
    return own.ratio() if own.runs else pace.quotient(own.verdict.speedup, first.verdict.speedup)


def _timed(verdict: Verdict) -> list[WorkloadResult]:
    return [each for each in verdict.workloads if each.timing]
