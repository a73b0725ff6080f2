"""Keeps compilers still while a verdict is timed on this machine's CPU."""

import functools
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager

from assay.sandbox.leash import Group
from assay.sandbox.pausing import interludes, paused
from assay.targets.lease import Lease, Tick


class Courtesy:
    """For one thread. Nobody waits for it, since a build may itself be waiting for one that is paused."""

    def __init__(self, tick: Tick) -> None:
        self._tick = tick

    def shown(self) -> AbstractContextManager[None]:
        return interludes(self._give_way)

    def close(self) -> None:
        if "_lease" in vars(self):
            self._lease.close()

    @functools.cached_property
    def _lease(self) -> Lease:
        return Lease.open("cpu")

    def _give_way(self, groups: Sequence[int]) -> float:
        self._tick()
        if not self._lease.is_wanted():
            return 0.0
        start = time.monotonic()
        with paused([Group(leader) for leader in groups]):
            self._lease.share(self._tick)
            self._lease.leave()
        return time.monotonic() - start
