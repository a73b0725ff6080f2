"""Compares two models' outputs with dropout on, from several calls of each on the same inputs."""

import math
import statistics
from collections.abc import Sequence

import torch

from assay.checks.reruns import Outputs

_STANDARD_ERRORS = 8.0
_RELATIVE_SLACK = 0.02
_CORRELATION_SLACK = 0.25
_LEAST_NEIGHBOURS = 1024  # fewer give too noisy a correlation


def difference(expected: Sequence[Outputs], actual: Sequence[Outputs]) -> str:
    """The first statistic that differs, in words. Empty if none does."""
    wanted, found = _moments(expected), _moments(actual)
    size = sum(wanted["size"]) / len(expected)
    for name, want in wanted.items():
        scale = max(abs(sum(want)) / len(want), size if name == "mean" else 1e-3 * size)
        if _differ(want, found[name], _RELATIVE_SLACK * scale):
            return f"the output's {name} {_against(want, found[name])}"
    for name, tensor in expected[0].items():
        for axis in (each for each in range(tensor.dim()) if _has_enough_neighbours(tensor, each)):
            want, got = (_correlations([run[name] for run in runs], axis) for runs in (expected, actual))
            # Two calls that are alike by chance have no correlation.
            if all(map(math.isfinite, got)) and _differ(want, got, _CORRELATION_SLACK):
                return (
                    f"other elements of {name} are dropped together. Between neighbours along axis {axis}, "
                    f"the correlation of their changes {_against(want, got)}"
                )
    return ""


def _moments(runs: Sequence[Outputs]) -> dict[str, list[float]]:
    flat = [torch.cat([tensor.flatten() for tensor in run.values()]) for run in runs]
    return {
        "mean": [float(run.mean()) for run in flat],
        "size": [float(run.square().mean().sqrt()) for run in flat],
        "change from call to call": [float(change.square().mean().sqrt()) for change in _changes(flat)],
    }


def _correlations(runs: Sequence[torch.Tensor], axis: int) -> list[float]:
    """A mask that is shared along an axis has the right moments, but neighbours there change together."""
    length, found = runs[0].size(axis) - 1, []
    for change in _changes(runs):
        neighbours = torch.stack([change.narrow(axis, start, length).flatten() for start in (0, 1)])
        found.append(float(torch.corrcoef(neighbours)[0, 1]))
    return found


def _changes(runs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    return [(first - second).abs() for first, second in zip(runs[::2], runs[1::2], strict=True)]


def _has_enough_neighbours(tensor: torch.Tensor, axis: int) -> bool:
    return tensor.numel() - tensor.numel() // max(tensor.size(axis), 1) >= _LEAST_NEIGHBOURS


def _differ(expected: list[float], actual: list[float], slack: float) -> bool:
    if not all(map(math.isfinite, expected)):
        return False
    if not all(map(math.isfinite, actual)):
        return True
    # The reference's spread alone, or a candidate could widen its own tolerance.
    error = statistics.stdev(expected) * math.sqrt(2 / len(expected))
    return abs(statistics.fmean(actual) - statistics.fmean(expected)) > _STANDARD_ERRORS * error + slack


def _against(expected: list[float], actual: list[float]) -> str:
    return f"is {sum(actual) / len(actual):.4g}, expected about {statistics.fmean(expected):.4g}"
