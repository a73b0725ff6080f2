"""Tensara's own checks, clock and statistics, for the engine that a problem was written for."""

import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from assay.formats.tensara.reader import GPUS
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

_LEAST_SAMPLES, _MOST_SAMPLES, _TARGET_CV = 5, 20, 0.01
_LONG_KERNEL_NS, _LONG_KERNEL_SAMPLES = 1e9, 12
_WARM_UP_SIZE, _WARM_UP_MATMULS, _COOLING_S = 5000, 10, 0.5
_CURRENT_TIMER = TimerSpec(flush_bytes=160 << 20, fill=1)
_BANNED = {
    "cuda": re.compile(r"\bthrust\b|std::(stable_)?sort\b|\bqsort\b"),
    "python": re.compile(
        r"torch\.|import torch|tl\.(sort|topk)\b|\b(eval|exec|open|__import__)\(|subprocess|importlib"
    ),
}


class TensaraRules(UpstreamRules):
    least_timed_calls = _LEAST_SAMPLES
    checker_scope = "integers"  # quantised values have several encodings

    def __init__(
        self,
        verify: Callable[..., Any],
        flops: Callable[[Workload], float | None],
        *,
        is_old: bool,
        on_gpu: bool,
        gpus: Sequence[str],
    ) -> None:
        self._verify = verify
        self._flops = flops
        self._is_old = is_old
        self._on_gpu = on_gpu
        self._gpus = gpus

    def check(self, trial: CheckedCall) -> CheckResult:
        results = trial.expected, trial.actual

        def verify(device: str | None) -> Any:
            sides = ([each.to(device=device) for each in side.values()] for side in results)
            return self._verify(*(tuple(side) if side[1:] else side[0] for side in sides))

        try:
            passed, details = verify(None)  # Tensara moves them to the host, which takes far longer
        except Exception:  # noqa: BLE001 - the problem's code may rely on that in any way
            try:
                passed, details = verify("cpu")
            except Exception as error:
                verify_itself = CheckedCall(trial.workload, trial.arguments, trial.expected, trial.expected)
                if trial.actual is trial.expected or self.check(verify_itself).error:
                    raise
                passed, details = False, error
        return CheckResult() if passed else refused_by("Its verify_result", details)

    def time(self, workload: Workload, harness: TimingHarness) -> UpstreamTiming:
        if self._on_gpu and harness.is_candidate:
            _warm_up_gpu()
        first = harness.time(TimerSpec() if self._is_old else _CURRENT_TIMER)[0]
        samples = [first] if self._is_old else []
        is_long = first >= _LONG_KERNEL_NS
        while len(samples) < (_LONG_KERNEL_SAMPLES if is_long else _MOST_SAMPLES):
            samples += self._sample(harness)
            # The old engine tests the rates, to which the number of operations makes no difference.
            tested = [1 / sample for sample in samples] if self._is_old else samples
            if not is_long and len(samples) >= _LEAST_SAMPLES and _variation(tested) < _TARGET_CV:
                return UpstreamTiming(samples, statistics.fmean(samples), "converged")
        return UpstreamTiming(samples, statistics.fmean(samples), "fixed_count" if is_long else "budget")

    def figures(self, workload: Workload, candidate: UpstreamTiming, baseline: UpstreamTiming) -> Figures:
        figures = {"runtime_ms": candidate.scored_ns / 1e6}
        if flops := self._flops(workload):
            times_ns = candidate.samples_ns if self._is_old else [candidate.scored_ns]
            figures["gflops"] = statistics.fmean(flops / each for each in times_ns)
        return figures

    def summary(self, figures: Sequence[Mapping[str, float]]) -> Figures:
        mean = statistics.fmean if self._is_old else statistics.geometric_mean
        known = [name for name in ("runtime_ms", "gflops") if all(name in each for each in figures)]
        return {name: mean([each[name] for each in figures]) for name in known}

    def remarks(self, candidate: Source, machine: Mapping[str, str | int]) -> list[Note]:
        notes = []
        architectures = {f"sm_{GPUS.get(name, '').replace('.', '').removesuffix('a')}" for name in self._gpus}
        if self._gpus and machine.get("architecture") not in architectures:
            message = f"Tensara offers this problem on {', '.join(self._gpus)} only."
            notes.append(Note(id="other-hardware", message=message))
        banned = None if self._is_old else _BANNED.get(candidate.language)
        if banned and (found := banned.search(candidate.text)):
            message = f"Tensara's site may refuse a solution whose text holds `{found[0]}`."
            notes.append(Note(id="refused-at-home", message=message))
        return notes

    def _sample(self, harness: TimingHarness) -> Sequence[float]:
        if self._is_old:
            return harness.time(TimerSpec())
        sample = harness.time(_CURRENT_TIMER)
        if harness.is_candidate and any(
            bool((each.float() == 1).all()) for each in harness.outputs().values()
        ):
            harness.refuse("A timed call leaves an output as it found it.")
        return sample


def _variation(samples: Sequence[float]) -> float:
    return statistics.stdev(samples) / statistics.fmean(samples)


def _warm_up_gpu() -> None:
    matrix = torch.rand(_WARM_UP_SIZE, _WARM_UP_SIZE, device="cuda")
    for _ in range(_WARM_UP_MATMULS):
        torch.matmul(matrix, matrix.T)
    torch.cuda.synchronize()
    time.sleep(_COOLING_S)
