"""The unbiased estimates of pass@k and best-of-k."""

import math
from collections.abc import Iterator

_USUAL_K = (1, 2, 5, 10, 20, 50, 100)


def usual_ks(most_samples: int) -> list[int]:
    return [*(k for k in _USUAL_K if k < most_samples), most_samples]


def pass_at_k(n: int, c: int, k: int) -> float:
    """The chance that k of n samples, of which c are right, hold a right one.

    With fewer than k samples, all are taken.
    """
    if not 0 <= c <= n or k < 1:
        raise ValueError(f"pass@k needs 0 <= c <= n and k >= 1, not n={n}, c={c}, k={k}.")
    k = min(k, n)
    return 1 - math.comb(n - c, k) / math.comb(n, k)


def chances_to_be_best(n: int, k: int) -> Iterator[float]:
    """For the best of n samples, the second best and so on: its chance to be the best of k that are drawn."""
    k = min(k, n)
    chance = k / n
    for others in range(n - 1, -1, -1):
        yield chance
        chance *= max(0, others - k + 1) / max(1, others)
