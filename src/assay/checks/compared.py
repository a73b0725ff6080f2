"""An output while it is compared, and what the comparison can come to."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum

import torch

from assay.checks import comparison
from assay.checks.comparison import RowValues, TensorComparison, row_errors
from assay.checks.reruns import Outputs
from assay.checks.tolerance import Tolerance

RARE_SHARE = 0.02
_USUAL_ERROR_FACTOR = 6  # of the eight that are allowed around the truth, from which the reference is one
_MOST_USUAL_ERROR = 0.005


@dataclass(frozen=True)
class OutputTraits:
    """What the reference's outputs on the default inputs have shown."""

    uneven: Collection[str] = ()
    """They hold a sentinel, or columns of different scales. Their small elements are also compared alone."""
    sizes: Mapping[str, float] = field(default_factory=dict)
    """The mean magnitudes of the other float outputs."""
    selects: bool = False
    """The reference chooses elements by their order, as top-k does."""
    has_free_order: bool = False
    """The reference uses a top-k that does not sort."""
    ignores_order: bool = False
    """The problem says that the order of a top-k never matters."""
    may_use_tf32: bool = False
    """The reference has a float32 operator of cuDNN's, where torch allows TF32 unasked."""


class Decision(Enum):
    RIGHT = "right"
    UNDECIDED = "undecided"
    """On these inputs the reference's own error is too large to tell."""


@dataclass(frozen=True)
class Allowance:
    """An upper bound on each row's distance from the reference's output, for one input sample."""

    output: str
    distances: RowValues
    is_final: bool
    """False if more perturbed runs could still widen it, for a result with few mismatches."""

    def certain_mismatches(self, expected: Outputs, actual: Outputs) -> int:
        """0 unless `check` is certain to find a mismatch. This is much faster than calling it."""
        want = expected[self.output]
        count = comparison.count_further_than(self.distances, want, actual[self.output])
        return count if self.is_final or count > RARE_SHARE * want.numel() else 0


@dataclass(frozen=True)
class Mismatch:
    output: str
    comparison: TensorComparison
    allowance: Allowance | None = None


@dataclass
class ComparedOutput:
    """An output that is being compared. `truth` is the best result known: float64 if possible."""

    name: str
    reference: torch.Tensor
    actual: torch.Tensor
    tolerance: Tolerance
    truth: torch.Tensor
    latest: TensorComparison
    least_scale: float = 0.0
    noise: RowValues | None = None
    """The reference's own error, as far as it had to be measured."""
    trusts_float64: bool = True
    has_tried_all_runs: bool = False
    is_sampled: bool = False
    """The bounds of only some rows are known."""

    def mismatch(self) -> Mismatch:
        is_plain_float = self.reference.is_floating_point() and self.reference.element_size() > 1
        # Twice, since the reference itself lies within the allowance around the truth.
        distances = [2 * rows for rows in self.latest.most_allowed]
        allowance = Allowance(self.name, distances, self.has_tried_all_runs)
        is_bound = is_plain_float and self.trusts_float64 and not self.is_sampled
        return Mismatch(self.name, self.latest, allowance if is_bound else None)

    def passes_in_full(self, noise: RowValues | None = None) -> bool:
        """Also keeps the details of the comparison in `latest`."""
        self.latest = comparison.summary(self._measure(noise))
        return not self.latest.mismatched

    def passes(self, noise: RowValues | None = None) -> bool:
        return comparison.passes(self._measure(noise))

    def _measure(self, noise: RowValues | None) -> Iterator[comparison.ChunkComparison]:
        return comparison.measure(
            self.truth,
            self.actual,
            self.tolerance,
            reference=self.reference,
            noise=noise,
            least_scale=self.least_scale,
        )

    def errors_of(self, run: torch.Tensor) -> RowValues:
        return row_errors(self.truth, run, self.tolerance)

    def noisy_share(self, errors: RowValues, limit: float) -> float:
        scales = comparison.row_scales(self.truth, self.least_scale)
        return comparison.share_of_rows_above(errors, scales, limit, self.tolerance.absolute)


@dataclass
class UsualErrors:
    """The reference's own error on one sample, which stands in for that on others of the same kind.

    Beside a reference in TF32, a right kernel would otherwise need a run in float64 for every call.
    """

    _slack: dict[tuple[str, torch.Size], RowValues] = field(default_factory=dict)

    def learn(self, output: ComparedOutput) -> None:
        """From an output that is right."""
        key, has_truth = (output.name, output.reference.shape), output.truth is not output.reference
        if has_truth and output.reference.dtype is torch.float32 and key not in self._slack:
            rows = zip(output.errors_of(output.reference), comparison.row_scales(output.truth), strict=True)
            shares = (
                (error / scale).nan_to_num_(0, 0).clamp_(max=_MOST_USUAL_ERROR) for error, scale in rows
            )
            self._slack[key] = [_USUAL_ERROR_FACTOR * each.float() for each in shares]

    def explain(self, output: ComparedOutput) -> bool:
        slack = self._slack.get((output.name, output.reference.shape))
        return slack is not None and comparison.close_with_slack(
            output.reference, output.actual, output.tolerance, slack
        )
