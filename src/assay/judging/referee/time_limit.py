"""How long a worker may run. A candidate's limit is for all its turns, and a trusted worker's for each."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from assay.judging.options import DEFAULT_TIMEOUT_S, Options
from assay.judging.protocol.referee import Role

_BASELINE_LIMIT_S = 600.0  # torch.compile may run in its first call
_WARM_UP_CALLS = 3


@dataclass
class TimeLimit:
    limit_s: float
    is_default: bool = False
    used_s: float = 0.0
    longest_turn_s: float = 0.0
    _workload_start_s: float = 0.0

    @classmethod
    def of(cls, role: Role, options: Options) -> "TimeLimit":
        if role == "candidate":
            return cls(options.timeout or DEFAULT_TIMEOUT_S, is_default=options.timeout is None)
        return cls(_BASELINE_LIMIT_S if role == "baseline" else options.reference_limit_s)

    def allow(self, seconds: float) -> None:
        """From now on, whatever the limit was."""
        self.limit_s = self.used_s + seconds

    @contextmanager
    def charging(self) -> Iterator[None]:
        """For time in which it works, though no reply is awaited."""
        start, before_s = time.monotonic(), self.used_s
        yield
        self.used_s = before_s + time.monotonic() - start

    def start_workload(self) -> None:
        self._workload_start_s = max(self.used_s, 0.0)
        self.extend_default(DEFAULT_TIMEOUT_S)

    def extend_default(self, seconds: float) -> None:
        """For this workload: a slow problem is not the candidate's fault. A user's own limit stays."""
        if self.is_default:
            self.limit_s = max(self.limit_s, self._workload_start_s + seconds)

    def longest_call_s(self, calls: int) -> float:
        """So many that each take longer cannot fit."""
        allowed_s = max(self.limit_s - self._workload_start_s, DEFAULT_TIMEOUT_S)
        return max(allowed_s / calls, 2 * self.longest_turn_s)

    def would_be_passed(self, calls_s: Sequence[float], calls: int) -> bool:
        """By so many calls, judging by those made so far. The first few may be compiling or tuning."""
        needed_s = self.used_s + min(calls_s) * (calls - len(calls_s))
        return len(calls_s) >= _WARM_UP_CALLS and needed_s > self.limit_s
