"""The checks and the clocks of SOL-ExecBench and of FlashInfer-Bench."""

import statistics
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch

from assay.checks.pieces import pieces
from assay.formats.flashinfer_trace.definition import ProblemDetails, Tolerance, WorkloadDetails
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
class _Tally:
    elements: float
    wrong: float
    nan: float
    infinite: float
    non_finite_expected: float
    largest_expected: float
    largest_actual: float
    absolute_error: float
    relative_error: float

    def misses(self, ratio: float) -> str:
        matched = 1 - self.wrong / max(self.elements, 1)
        if matched >= ratio:
            return ""
        count = f"{self.wrong:,.0f} of {self.elements:,.0f}"
        return f"{count} elements lie outside the tolerance, by up to {self.absolute_error:.3g}"


def _tally(
    expected: torch.Tensor, actual: torch.Tensor, rule: ElementRule, *, excuse_minus_infinity: bool
) -> _Tally:
    counts, peaks = torch.zeros(5, dtype=torch.float64, device="cpu"), torch.zeros(4, device="cpu")
    for piece in pieces(expected.shape):
        want, got = expected[piece.index].float(), actual[piece.index].float()
        excused = want.isneginf() & got.isneginf() & excuse_minus_infinity
        want, got = want.masked_fill(excused, 0), got.masked_fill(excused, 0)
        error = (got - want).abs()
        relative, wrong = rule(error, want.abs())
        masks = ~excused, wrong, got.isnan(), got.isinf(), ~want.isfinite()
        counts += torch.stack([mask.sum() for mask in masks]).cpu()
        sizes = (values.abs().nan_to_num(0, 0, 0).max() for values in (want, got, error, relative))
        peaks = torch.maximum(peaks, torch.stack(list(sizes)).cpu())
    return _Tally(*counts.tolist(), *peaks.tolist())


class _Rules(UpstreamRules):
    judges_every_workload = True

    def __init__(self, details: ProblemDetails) -> None:
        self._definition = details.definition
        self._config = details.config
        self.least_timed_calls = self._config.warmup_runs + self._config.iterations

    def check(self, trial: CheckedCall) -> CheckResult:
        figures: Figures = {}
        for name, expected in trial.expected.items():
            tally, objection = self._judge(trial.workload, expected, trial.actual[name])
            if tally.absolute_error >= figures.get("max_absolute_error", 0):
                figures = {
                    "max_absolute_error": tally.absolute_error,
                    "max_relative_error": tally.relative_error,
                }
            if objection:
                flags = {"has_nan": 1.0} if tally.nan else {"has_inf": 1.0} if tally.infinite else {}
                return CheckResult(f"In {name}, {objection}.", name, figures=figures | flags)
        return CheckResult(figures=figures)

    def figures(self, workload: Workload, candidate: UpstreamTiming, baseline: UpstreamTiming) -> Figures:
        return {"latency_ms": candidate.scored_ns / 1e6, "reference_latency_ms": baseline.scored_ns / 1e6}

    def remarks(self, candidate: Source, machine: Mapping[str, str | int]) -> list[Note]:
        targets, device = Solution.of(candidate).spec.target_hardware, str(machine["device"])
        notes = []
        if self._config.lock_clocks:
            notes.append(
                Note(
                    id="clocks-not-locked",
                    message="config.json asks for locked clocks. Assay leaves them alone.",
                )
            )
        if targets and not any(name.lower() in f"local cpu cuda {device.lower()}" for name in targets):
            notes.append(
                Note(
                    id="other-hardware",
                    message=f"It was written for {', '.join(targets)}, and this is {device}.",
                )
            )
        return notes

    def _samples(self, stand: TimingHarness, fill: float | None) -> Sequence[float]:
        config = self._config
        return stand.time(
            TimerSpec(
                clock="activities",
                flush_bytes="twice the L2",
                fill=fill,
                warm_up_calls=config.warmup_runs,
                calls=config.iterations,
            )
        )

    @abstractmethod
    def _judge(
        self, workload: Workload, expected: torch.Tensor, actual: torch.Tensor
    ) -> tuple[_Tally, str]: ...


class SolRules(_Rules):
    def __init__(self, details: ProblemDetails) -> None:
        super().__init__(details)
        self.trial_seeds = range(self._config.seed, self._config.seed + _SOL_ROUNDS)
        self.timing_seed = self.trial_seeds[-1]

    def time(self, workload: Workload, stand: TimingHarness) -> UpstreamTiming:
        samples = self._samples(stand, fill=0)
        return UpstreamTiming(samples, statistics.median(samples))

    def _judge(self, workload: Workload, expected: torch.Tensor, actual: torch.Tensor) -> tuple[_Tally, str]:
        limits = WorkloadDetails.model_validate_json(workload.details).spec.tolerance or Tolerance()

        def rule(error: torch.Tensor, size: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            return error / size.clamp(min=limits.max_atol), error > limits.max_atol + limits.max_rtol * size

        tally = _tally(expected, actual, rule, excuse_minus_infinity=limits.allow_negative_inf)
        if tally.nan or tally.infinite or tally.non_finite_expected:
            return tally, "the solution or the reference has NaN or infinity"
        if tally.largest_expected and not tally.largest_actual:
            return tally, "all elements are zero"
        if limits.max_error_cap is not None and tally.absolute_error > limits.max_error_cap:
            return tally, f"an error of {tally.absolute_error:.3g} passes the cap of {limits.max_error_cap:g}"
        return tally, tally.misses(limits.required_matched_ratio)


class FlashInferRules(_Rules):
    trial_seeds = range(_FLASHINFER_TRIALS)

    def time(self, workload: Workload, stand: TimingHarness) -> UpstreamTiming:
        trials = []
        for seed in self.trial_seeds:
            stand.renew(seed)
            trials.append(self._samples(stand, fill=None))
        return UpstreamTiming(
            [sample for trial in trials for sample in trial], statistics.fmean(map(statistics.median, trials))
        )

    def _judge(self, workload: Workload, expected: torch.Tensor, actual: torch.Tensor) -> tuple[_Tally, str]:
        def rule(error: torch.Tensor, size: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            relative = error / (size + _FLASHINFER_EPSILON)
            return relative, (error > _FLASHINFER_TOLERANCE) & (relative > _FLASHINFER_TOLERANCE)

        tally = _tally(expected, actual, rule, excuse_minus_infinity=False)
        if tally.nan or tally.infinite:
            return tally, "the solution has NaN or infinity"
        is_moe = self._definition.op_type == "moe" or "moe_fp8_block_scale" in self._definition.name
        return tally, tally.misses(_FLASHINFER_MOE_RATIO if is_moe else 1.0)
