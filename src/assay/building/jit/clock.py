"""Counts the time that a worker says it spends in its own compilers and autotuners. It is not trusted."""

import time
from collections.abc import Callable

from assay.building.request import JitActivity


class JitClock:
    """The worker says only what it is doing. The time is measured here, and only while it may run."""

    def __init__(self, is_stopped: Callable[[], bool], now: Callable[[], float] = time.monotonic) -> None:
        self.seconds = 0.0
        self._is_stopped, self._now = is_stopped, now
        self.activity: JitActivity = "running"
        self._since: float | None = None
        self._unfinished_step_s = 0.0

    def advance(self, allowed_s: float, activity: JitActivity | None = None) -> float:
        """Call it often, and with each notice. Returns the seconds that it adds, at most `allowed_s`."""
        now = self._now()
        self._unfinished_step_s += 0.0 if self._since is None else now - self._since
        added_s = 0.0
        # An autotuner runs the candidate's kernels, which may hang. So its steps count only once they end.
        if activity or self.activity == "compiling":
            added_s, self._unfinished_step_s = max(0.0, min(self._unfinished_step_s, allowed_s)), 0.0
        self.activity = activity or self.activity
        counts = self.activity != "running" and allowed_s > added_s and not self._is_stopped()
        self._since = now if counts else None
        self.seconds += added_s
        return added_s
