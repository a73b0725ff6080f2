"""Tests whether random outputs come from the reference's distribution.

Each of the candidate's results is ranked, by several statistics, among draws of the reference on the same
inputs. If it is right, every rank is equally likely. Bets on a high or a low rank then gain nothing on
average, so by Ville's inequality their wealth ever reaches 1/p only with probability p. This holds however
the elements of one result depend on each other.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch

from assay.checks.chunks import spread
from assay.checks.comparison import workable
from assay.checks.reruns import Outputs
from assay.checks.tolerance import Tolerance

DRAWS = 15
_STAKES = torch.tensor([0.2, 0.9], dtype=torch.float64)
_SUSPICIOUS_WEALTH = 4.0
_MOST_CALLS = 400
_MOST_ELEMENTS = 1 << 20
# More would show a bias that is no larger than a rounding error.
_MOST_RANKED_ELEMENTS = 1 << 12
_MOST_REMEMBERED_ELEMENTS = 1 << 8


@dataclass
class DistributionTest:
    false_alarm: float
    has_fixed_inputs: bool = False
    """Then earlier calls show which values are common, and which the reference never gives."""
    calls: int = 0
    _highest_wealth: float = _SUSPICIOUS_WEALTH
    _suspicious_until: int = 0
    _wealth: dict[tuple[str, str], torch.Tensor] = field(default_factory=dict)
    _history: dict[str, torch.Tensor] = field(default_factory=dict)

    def add(
        self,
        actual: Outputs,
        draws: Sequence[Outputs],
        inputs: Sequence[torch.Tensor],
        rules: dict[str, Tolerance],
    ) -> None:
        self.calls += 1
        for name in actual:
            samples = _stacked(
                [each[name] for each in (actual, *draws)], self.calls * (not self.has_fixed_inputs)
            )
            found = dict(_statistics(samples, rules[name]))
            if not samples.is_floating_point():
                for position, chosen in _looked_up(samples, actual[name].numel(), inputs):
                    found |= {
                        f"{what}, in input {position}": each for what, each in _ranks(chosen, Tolerance(0, 0))
                    }
            if self.has_fixed_inputs:
                found |= self._from_history(name, _spread(samples, _MOST_REMEMBERED_ELEMENTS), rules[name])
            for what, statistic in found.items():
                before = self._wealth.get((name, what), 1.0)
                self._wealth[name, what] = before * (
                    1 - _STAKES + _STAKES * _payoffs(statistic.double().cpu())[:, None]
                )
        if (highest := max(float(each.max()) for each in self._wealth.values())) > self._highest_wealth:
            self._highest_wealth = highest
            self._suspicious_until = self.calls + int(math.log(highest))

    @property
    def is_suspicious(self) -> bool:
        """A bet has just risen to a new height. The higher it is, the longer that counts."""
        return self.calls < min(self._suspicious_until, _MOST_CALLS)

    def deviation(self) -> tuple[str, str] | None:
        """The output, and in words how it differs."""
        if not self._wealth or torch.stack(list(self._wealth.values())).mean() < 1 / self.false_alarm:
            return None
        (name, what), wealth = max(self._wealth.items(), key=lambda item: float(item[1].max()))
        is_high = wealth.amax(1).argmax() < len(wealth) // 2
        return name, f"{what} is too {'high' if is_high else 'low'}"

    def _from_history(self, name: str, samples: torch.Tensor, rule: Tolerance) -> dict[str, torch.Tensor]:
        history = self._history.get(name, samples.new_empty(0, *samples.shape))
        self._history[name] = torch.cat([history, samples[None]])
        margin = _margin(history, rule) if len(history) else 0
        matches = torch.stack([((history - each).abs() <= margin).sum(0) for each in samples])
        own, reference = matches[:, 0], matches[:, 1:].sum(1)
        return {
            "the number of values that the reference never gives": (reference == 0).sum(1),
            "the number of values that it has given before": (own - reference / DRAWS).sum(1),
        }


def _stacked(tensors: Sequence[torch.Tensor], turn: int) -> torch.Tensor:
    """Of a large output, other elements in each turn."""
    step = -(-tensors[0].numel() // _MOST_ELEMENTS) or 1
    flat = (workable(torch.view_as_real(each) if each.is_complex() else each).flatten() for each in tensors)
    samples = torch.stack([each[turn % step :: step] for each in flat])
    return (
        samples.to(torch.promote_types(samples.dtype, torch.float32))
        if samples.is_floating_point()
        else samples.long()
    )


def _spread(samples: torch.Tensor, most: int) -> torch.Tensor:
    count = samples.shape[1]
    return samples if count <= most else samples[:, spread(most, count, samples.device)]


def _margin(samples: torch.Tensor, rule: Tolerance) -> torch.Tensor | int:
    """Values closer than this count as equal."""
    if not samples.is_floating_point():
        return 0
    sizes = samples.abs().nan_to_num(0.0, 0.0, 0.0)
    return sizes.clamp(min=float(sizes.double().square().mean().sqrt())) * rule.relative + rule.absolute


def _statistics(samples: torch.Tensor, rule: Tolerance) -> Iterator[tuple[str, torch.Tensor]]:
    """One number for each sample. None of them depends on the order of the samples."""
    middle = samples.median(0).values if not samples.is_floating_point() else samples.nanmedian(0).values
    is_off = ~(((samples - middle).abs() <= _margin(middle, rule)) | (samples == middle) | middle.isnan())
    yield "the number of elements in which it alone differs", (is_off & (is_off.sum(0) == 1)).sum(1)
    yield "the number of elements that are not finite", (~samples.isfinite()).sum(1)
    yield from _ranks(_spread(samples, _MOST_RANKED_ELEMENTS), rule)


def _ranks(samples: torch.Tensor, rule: Tolerance) -> Iterator[tuple[str, torch.Tensor]]:
    margin = _margin(samples, rule)
    below, above = ((sign * (samples[:, None] - samples) > margin).sum(1) for sign in (1, -1))
    yield "the agreement with other draws", (DRAWS - below - above).sum(1)
    yield "the mean", (below - above).sum(1)
    yield "the spread", (below - above).abs().sum(1)
    yield "the correlation between elements", (below - above).sum(1).abs()
    yield "the number of unusually small values", (above == DRAWS).sum(1)
    yield "the number of unusually large values", (below == DRAWS).sum(1)


def _looked_up(
    samples: torch.Tensor, count: int, inputs: Sequence[torch.Tensor]
) -> Iterator[tuple[int, torch.Tensor]]:
    """In a large vocabulary no token repeats, and only their probabilities tell two samplers apart."""
    for position, table in enumerate(inputs if samples.shape[1] == count > 0 else ()):
        if (
            table.is_floating_point()
            and table.dim()
            and table.numel()
            and count % (table.numel() // table.shape[-1]) == 0
        ):
            rows = workable(table).reshape(-1, table.shape[-1])
            indices = samples.clamp(0, rows.shape[1] - 1).view(len(samples), len(rows), -1)
            chosen = rows.expand(len(samples), -1, -1).gather(2, indices).flatten(1)
            yield position, _spread(chosen.float(), _MOST_RANKED_ELEMENTS)


def _payoffs(statistic: torch.Tensor) -> torch.Tensor:
    """For bets that the first sample is the highest, high, the lowest and low. Each has a mean of 1."""
    payoffs = []
    for signed in (statistic, -statistic):
        is_top = signed == signed.max()
        rank = (signed < signed[0]).sum() + ((signed == signed[0]).sum() - 1) / 2
        payoffs += [is_top[0] * len(signed) / is_top.sum(), 2 * rank / (len(signed) - 1)]
    return torch.stack(payoffs).double()
