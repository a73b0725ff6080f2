"""A GPU MODE task's own checker, and the clock and the ranking of its leaderboard."""

import math
import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from assay import pytree
from assay.checks.reruns import Outputs
from assay.errors import ProblemError
from assay.formats.upstream import (
    CheckedCall,
    CheckResult,
    Figures,
    TimingHarness,
    UpstreamRules,
    UpstreamTiming,
    refused_by,
)
from assay.problem import Source, Workload
from assay.timing.spec import TimerSpec
from assay.verdict import Note

_LEAST_SAMPLES, _MOST_SAMPLES, _SEED_STEP = 3, 100, 13
_BUDGET_NS, _WALL_LIMIT_S, _USUAL_ERROR = 30e9, 120.0, 0.001
_OTHER_METHODS = (
    (re.compile(r"\bCUDAGraph\("), "replays a CUDA graph of many calls"),
    (re.compile(r"elapsed_time\(\w+\)[\s*\de)]*/\s*[A-Za-z]"), "times a batch of calls at once"),
)
_RANKINGS: dict[str, Callable[[list[float]], float]] = {
    "last": lambda means: means[-1],
    "mean": statistics.fmean,
    "geom": statistics.geometric_mean,
}


class GpuModeRules(UpstreamRules):
    least_timed_calls = _LEAST_SAMPLES
    checker_scope = "values"

    def __init__(self, check: Callable[[Any, Any], Any], ranking: str, evaluator: str) -> None:
        """Evaluators differ between competitions. They are read for their method, and never run."""
        self._check = check
        self._ranking = ranking
        self._timer = TimerSpec(
            clock="host" if "perf_counter" in evaluator and "cuda.Event" not in evaluator else "events",
            flush_bytes=256 << 20 if "clear_l2" in evaluator or not evaluator else 0,
        )
        self._other_method = next((words for sign, words in _OTHER_METHODS if sign.search(evaluator)), "")
        stated = re.search(r"stats\.mean < (0\.\d+)", evaluator)
        self._enough_error = float(stated[1]) if stated else _USUAL_ERROR

    def check(self, trial: CheckedCall) -> CheckResult:
        try:
            return self._run_checker(trial, trial.actual)
        except (torch.OutOfMemoryError, MemoryError):
            raise
        except Exception as error:  # noqa: BLE001 - a result of another form can trip a checker in any way
            failure = refused_by("The task's checker", f"{type(error).__name__}: {error}")
        try:
            self._run_checker(trial, trial.expected)
        except Exception as error:
            raise ProblemError(f"The task's checker fails on the reference's own answer: {error}") from error
        return failure

    def time(self, workload: Workload, harness: TimingHarness) -> UpstreamTiming:
        samples: list[float] = []
        start = time.monotonic()
        for number in range(1, _MOST_SAMPLES + 1):
            harness.renew(_SEED_STEP * number)
            samples += harness.time(self._timer)
            if harness.is_candidate:
                harness.check()
            if number >= _LEAST_SAMPLES:
                mean = statistics.fmean(samples)
                if statistics.stdev(samples) / math.sqrt(number) < self._enough_error * mean:
                    return UpstreamTiming(samples, mean, "converged")
                if sum(samples) > _BUDGET_NS or time.monotonic() - start > _WALL_LIMIT_S:
                    break
        return UpstreamTiming(samples, statistics.fmean(samples), "budget")

    def figures(self, workload: Workload, candidate: UpstreamTiming, baseline: UpstreamTiming) -> Figures:
        return {"mean_ns": candidate.scored_ns}

    def summary(self, figures: Sequence[Mapping[str, float]]) -> Figures:
        return {"ranking_seconds": _RANKINGS[self._ranking]([each["mean_ns"] for each in figures]) / 1e9}

    def remarks(self, candidate: Source, machine: Mapping[str, str | int]) -> list[Note]:
        notes = []
        if "stream" in candidate.text.lower():
            message = "GPU MODE's site refuses a submission whose text holds `stream`."
            notes.append(Note(id="refused-at-home", message=message))
        if self._other_method:
            message = f"The task's evaluator {self._other_method}, so its leaderboard shows other times."
            notes.append(Note(id="clock-not-reproduced", message=message))
        return notes

    def _run_checker(self, trial: CheckedCall, outputs: Outputs) -> CheckResult:
        answer = self._check(trial.arguments()[0], pytree.as_returned(outputs))
        if not isinstance(answer, tuple):
            answer = answer is True or answer in ("", None), answer
        passed, message = answer
        return CheckResult() if passed else refused_by("The task's checker", message)
