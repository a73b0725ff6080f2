"""The checks and the clocks of SOL-ExecBench and of FlashInfer-Bench."""

import statistics
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch

from assay.checks.chunks import chunks
from assay.formats.flashinfer_trace.definition import ProblemDetails, WorkloadDetails, WorkloadTolerance
from assay.formats.flashinfer_trace.solution import Solution
from assay.formats.upstream import (
    CheckedCall,
    CheckResult,
    Figures,
    TimingHarness,
    UpstreamRules,
    UpstreamTiming,
)
from assay.problem import Source, Workload
from assay.timing.spec import TimerSpec
from assay.verdict import Note

_SOL_ROUNDS, _FLASHINFER_TRIALS = 10, 3
_FLASHINFER_TOLERANCE, _FLASHINFER_EPSILON, _FLASHINFER_MOE_RATIO = 0.01, 1e-8, 0.95

# From the error and the size of the expected value: the relative error, and whether it is too much.
ElementRule = Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


@dataclass(frozen=True)
class _ErrorStats:
    elements: float
    wrong: float
    nan: float
    infinite: float
    non_finite_expected: float
    largest_expected: float
    largest_actual: float
    absolute_error: float
    relative_error: float

    def shortfall(self, ratio: float) -> str:
        matched = 1 - self.wrong / max(self.elements, 1)
        if matched >= ratio:
            return ""
        count = f"{self.wrong:,.0f} of {self.elements:,.0f}"
        return f"{count} elements lie outside the tolerance, by up to {self.absolute_error:.3g}"


def _error_stats(
    expected: torch.Tensor, actual: torch.Tensor, rule: ElementRule, *, allow_minus_infinity: bool
) -> _ErrorStats:
    counts, peaks = torch.zeros(9, dtype=torch.float64, device=expected.device).split([5, 4])
    for piece in chunks(expected.shape):
        want, got = expected[piece.index].float(), actual[piece.index].float()
        allowed = want.isneginf() & got.isneginf() & allow_minus_infinity
        want, got = want.masked_fill(allowed, 0), got.masked_fill(allowed, 0)
        error = (got - want).abs()
        relative, wrong = rule(error, want.abs())
        masks = ~allowed, wrong, got.isnan(), got.isinf(), ~want.isfinite()
        counts += torch.stack([mask.sum() for mask in masks])
        sizes = (values.abs().nan_to_num(0, 0, 0).max() for values in (want, got, error, relative))
        peaks = torch.maximum(peaks, torch.stack(list(sizes)))
    return _ErrorStats(*torch.cat([counts, peaks]).tolist())


class _Rules(UpstreamRules):
    judges_every_workload = True

    def __init__(self, details: ProblemDetails) -> None:
        self._definition = details.definition
        self._config = details.config
        self.ignores_order = self._definition.is_indexer
        self.least_timed_calls = self._config.warmup_runs + self._config.iterations

    def check(self, trial: CheckedCall) -> CheckResult:
        figures: Figures = {}
        for name, expected in trial.expected.items():
            stats, failure = self._compare(trial.workload, expected, trial.actual[name])
            if stats.absolute_error >= figures.get("max_absolute_error", 0):
                figures["max_absolute_error"] = stats.absolute_error
                figures["max_relative_error"] = stats.relative_error
            if failure:
                flags = {"has_nan": 1.0} if stats.nan else {"has_inf": 1.0} if stats.infinite else {}
                return CheckResult(f"In {name}, {failure}.", name, figures=figures | flags)
        return CheckResult(figures=figures)

    def figures(self, workload: Workload, candidate: UpstreamTiming, baseline: UpstreamTiming) -> Figures:
        return {"latency_ms": candidate.scored_ns / 1e6, "reference_latency_ms": baseline.scored_ns / 1e6}

    def remarks(self, candidate: Source, machine: Mapping[str, str | int]) -> list[Note]:
        targets, device = Solution.of(candidate).spec.target_hardware, str(machine["device"])
        notes = []
        if self._config.lock_clocks:
            message = "config.json asks for locked clocks. Assay leaves them alone."
            notes.append(Note(id="clocks-not-locked", message=message))
        if targets and not any(name.lower() in f"local cpu cuda {device.lower()}" for name in targets):
            message = f"It was written for {', '.join(targets)}, and this is {device}."
            notes.append(Note(id="other-hardware", message=message))
        return notes

    def _timer(self, fill: float | None) -> TimerSpec:
        return TimerSpec(
            clock="activities",
            flush_bytes="twice the L2",
            fill=fill,
            warm_up_calls=self._config.warmup_runs,
            calls=self._config.iterations,
        )

    @abstractmethod
    def _compare(
        self, workload: Workload, expected: torch.Tensor, actual: torch.Tensor
    ) -> tuple[_ErrorStats, str]: ...


class SolRules(_Rules):
    def __init__(self, details: ProblemDetails) -> None:
        super().__init__(details)
        self.trial_seeds = range(self._config.seed, self._config.seed + _SOL_ROUNDS)
        self.timing_seed = self.trial_seeds[-1]

    def states_tolerance(self, workload: Workload) -> bool:
        return WorkloadDetails.model_validate_json(workload.details).spec.tolerance is not None

    def time(self, workload: Workload, harness: TimingHarness) -> UpstreamTiming:
        samples = harness.time(self._timer(fill=0))
        return UpstreamTiming(samples, statistics.median(samples))

    def _compare(
        self, workload: Workload, expected: torch.Tensor, actual: torch.Tensor
    ) -> tuple[_ErrorStats, str]:
        limits = WorkloadDetails.model_validate_json(workload.details).spec.tolerance or WorkloadTolerance()

        def rule(error: torch.Tensor, size: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            return error / size.clamp(min=limits.max_atol), error > limits.max_atol + limits.max_rtol * size

        stats = _error_stats(expected, actual, rule, allow_minus_infinity=limits.allow_negative_inf)
        if stats.nan or stats.infinite or stats.non_finite_expected:
            return stats, "the solution or the reference has NaN or infinity"
        if stats.largest_expected and not stats.largest_actual:
            return stats, "all elements are zero"
        if limits.max_error_cap is not None and stats.absolute_error > limits.max_error_cap:
            return stats, f"an error of {stats.absolute_error:.3g} passes the cap of {limits.max_error_cap:g}"
        return stats, stats.shortfall(limits.required_matched_ratio)


class FlashInferRules(_Rules):
    trial_seeds = range(_FLASHINFER_TRIALS)

    def time(self, workload: Workload, harness: TimingHarness) -> UpstreamTiming:
        trials = []
        for seed in self.trial_seeds:
            harness.renew(seed)
            trials.append(harness.time(self._timer(fill=None)))
        samples = [sample for trial in trials for sample in trial]
        return UpstreamTiming(samples, statistics.fmean(map(statistics.median, trials)))

    def _compare(
        self, workload: Workload, expected: torch.Tensor, actual: torch.Tensor
    ) -> tuple[_ErrorStats, str]:
        def rule(error: torch.Tensor, size: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            relative = error / (size + _FLASHINFER_EPSILON)
            return relative, (error > _FLASHINFER_TOLERANCE) & (relative > _FLASHINFER_TOLERANCE)

        stats = _error_stats(expected, actual, rule, allow_minus_infinity=False)
        if stats.nan or stats.infinite:
            return stats, "the solution has NaN or infinity"
        is_moe = self._definition.op_type == "moe" or "moe_fp8_block_scale" in self._definition.name
        return stats, stats.shortfall(_FLASHINFER_MOE_RATIO if is_moe else 1.0)
