"""A place on a device for one verdict at a time. Its trusted processes serve verdict after verdict."""

import functools
from collections.abc import Iterable
from pathlib import Path

from assay.judging.coordinator.launching import Launched, launch_referee, launch_worker
from assay.judging.protocol.orders import Lessons, Role
from assay.problem import Problem
from assay.sandbox.channel import wait_for_any
from assay.targets.gpus import Gpu
from assay.targets.lease import Lease, Poll

_MOST_VERDICTS = 300  # libraries that are loaded, and caches of compiled code, never shrink


class Executor:
    """For one thread. Candidates' processes are never used again."""

    def __init__(
        self, gpu: Gpu | None, cache_dir: Path, *, lasting: bool = False, tick: Poll = lambda: None
    ) -> None:
        """Unless it is `lasting`, each attempt has processes of its own. `tick` raises to call work off."""
        self.gpu = gpu
        self.lasting = lasting
        self.tick = tick
        self.referee: Launched | None = None
        self.workers: dict[Role, Launched] = {}
        self.lessons: tuple[tuple[Problem, str | None], Lessons] | None = None
        """With the problem that they are about, and who sent it."""
        self.untrusted_owner: str | None = None
        """Who sent the problem that its processes have run."""
        self.cache_dir = cache_dir
        self._marked_by: Problem | None = None
        self._verdicts = 0

    @functools.cached_property
    def lease(self) -> Lease:
        return Lease.open(self.gpu.uuid if self.gpu else "cpu")

    def man(self, problem: Problem, roles: Iterable[Role], untrusted_owner: str | None) -> Launched:
        """Starts the processes that are missing, and returns the referee."""
        ended = wait_for_any([each.process.control for each in self._everyone()], 0.0)
        if ended or self._marked_by not in (None, problem) or untrusted_owner != self.untrusted_owner:
            self.retire()
        self.untrusted_owner = untrusted_owner
        for role in roles:
            if role not in self.workers:
                self.workers[role] = launch_worker(self.cache_dir, self.gpu)
        self.referee = self.referee or launch_referee(
            self.cache_dir, self.lease, self.gpu, untrusted_owner is not None
        )
        return self.referee

    def clear(self, problem: Problem, *, rested: bool, marked: bool) -> None:
        """After an attempt. A problem that has `marked` its processes leaves them fit for itself alone."""
        self._verdicts += 1
        if marked:
            self._marked_by = problem
        if self.lasting and rested and self._verdicts < _MOST_VERDICTS:
            self.workers.pop("candidate").end()
            self.lease.leave()
            self.workers["candidate"] = launch_worker(self.cache_dir, self.gpu)
        else:
            self._end_everyone()

    def retire(self) -> None:
        """Between attempts. Tearing a CUDA context down would show in another verdict's clock."""
        if self.referee and self.gpu:
            self.lease.share(self.tick)
        self._end_everyone()

    def close(self) -> None:
        self._end_everyone()
        if "lease" in vars(self):
            vars(self).pop("lease").close()

    def _everyone(self) -> list[Launched]:
        return [*self.workers.values(), *filter(None, [self.referee])]

    def _end_everyone(self) -> None:
        everyone = self._everyone()
        self.referee, self.workers, self.untrusted_owner, self._marked_by, self._verdicts = (
            None,
            {},
            None,
            None,
            0,
        )
        for each in everyone:
            each.process.ask_to_end()  # all at once: tearing down a CUDA context takes a while
        for each in everyone:
            each.end()
        if "lease" in vars(self):
            self.lease.leave()
