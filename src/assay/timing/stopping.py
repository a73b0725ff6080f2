"""Decides when enough rounds have been timed."""

from dataclasses import dataclass, replace
from typing import Literal

from typing_extensions import Self

Stop = Literal["converged", "budget"]

NOISY_MARGIN = 0.05
_WIDE_MARGIN = 0.15
_LEAST_BUDGET_SHARE = 0.25
_BUDGET_FACTOR_IF_WIDE = 3
_LONG_ROUND_S = 0.03
FAR_SLOWER = 0.5
MANY_WORKLOADS = 6
LEAST_ROUNDS = 3
"""For each timer. Fewer give no interval, however slow the kernel."""


@dataclass(frozen=True)
class StoppingRule:
    budget_s: float
    relative_margin: float = 0.015
    enough_rounds: int = 12
    """Fewer samples can agree by luck."""
    most_rounds: int = 2000
    most_in_series: int = 8
    steady_after_s: float = 0.25
    """From then on, a few rounds that agree closely suffice for a long kernel on a GPU."""

    @classmethod
    def for_one_of(cls, workloads: int, budget_s: float) -> Self:
        """The noise of many workloads largely cancels in their mean."""
        rule = cls(budget_s * max(1 / workloads, _LEAST_BUDGET_SHARE))
        briefer = replace(
            rule, relative_margin=0.03, enough_rounds=2 * LEAST_ROUNDS, most_in_series=4, steady_after_s=0
        )
        return briefer if workloads >= MANY_WORKLOADS else rule

    def decide(
        self,
        *,
        rounds: int,
        relative_margin: float,
        elapsed_s: float,
        lasting_margin: float = 0.0,
        speedup: float = 1.0,
        times_the_host: bool = False,
    ) -> Stop | None:
        """The host's time is that of its quickest rounds, which a few rounds often miss."""
        is_slow = elapsed_s >= rounds * _LONG_ROUND_S
        if speedup < FAR_SLOWER and is_slow and relative_margin <= NOISY_MARGIN:
            return "converged"  # nobody needs its third digit
        is_long_kernel = 0 < lasting_margin <= self.relative_margin and elapsed_s >= self.steady_after_s
        is_steady = rounds > LEAST_ROUNDS and relative_margin <= self.relative_margin / 2
        if is_long_kernel and is_steady and not times_the_host:
            return "converged"
        # Long rounds keep other jobs off the device, and their relative noise is small.
        few_suffice = is_slow and not (times_the_host and elapsed_s < self.budget_s)
        enough = rounds >= self.enough_rounds or (rounds >= 2 * LEAST_ROUNDS and few_suffice)
        if enough and relative_margin <= max(
            self.relative_margin, min(lasting_margin, 1.5 * NOISY_MARGIN) / 2
        ):
            return "converged"
        # An interval this wide is of no use, so it is worth some more of the user's time.
        is_wide = relative_margin > (_WIDE_MARGIN if enough else NOISY_MARGIN)
        budget_s = self.budget_s * (_BUDGET_FACTOR_IF_WIDE if is_wide else 1)
        if elapsed_s >= budget_s or rounds >= self.most_rounds:
            return "budget"
        return None
