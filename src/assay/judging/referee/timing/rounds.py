"""A round: one turn of each side on the same fresh inputs, and the check of its outputs."""

import functools
import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from assay.checks.probes import Probe
from assay.errors import ProblemError
from assay.judging.protocol.worker import CallMode
from assay.judging.referee.call_runner import CallResult, Method, differing
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.timing.methods import GatedTurn, NotGated, WholeTurn
from assay.judging.referee.validation.answers import thinned
from assay.judging.referee.validation.repeatability import repeats
from assay.judging.referee.worker_handle import WorkerHandle
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.verdict import Status

Methods = Mapping[WorkerHandle, Method]
"""A side that has none takes an untimed turn."""


class Round(NamedTuple):
    candidate: CallResult
    baseline: CallResult
    is_decided: bool
    """A call that could not be checked must not be scored."""


class Rounds:
    def __init__(self, checker: WorkloadChecker, mix: Sequence[Probe]) -> None:
        self.await_quiet: Callable[[], None] | None = None
        """Set while the watcher can be used."""
        self._checker, self._oracle, self._workers = checker, checker.oracle, checker.context.workers
        self._mix = mix
        purpose = self._oracle.workload.id, checker.context.candidate_hash
        self._chooser = random.Random(checker.context.seed("mix", *purpose))
        # On a CPU the second turn is a tenth quicker. On a GPU the candidate always goes first, so that
        # the answer is nowhere in the device's memory while it runs.
        alternates = checker.context.target.device.type == "cpu" and self._oracle.runner.has_private_inputs
        self._is_baseline_first = itertools.cycle((False, alternates))

    def run(self, calls: int, methods: Methods, mode: CallMode = "plain") -> Round:
        workers, runner, own = self._workers, self._oracle.runner, methods.get(self._workers.candidate)
        self._draw(calls, moves=all(isinstance(each, WholeTurn) for each in methods.values()))
        call_baseline = functools.partial(
            runner.call, workers.baseline, method=methods.get(workers.baseline), mode=mode
        )
        baseline = call_baseline() if next(self._is_baseline_first) else None
        actual = runner.call(workers.candidate, method=own, mode=mode)
        if self.await_quiet and not isinstance(own, GatedTurn | WholeTurn):
            self.await_quiet()
        # Copy engines run unseen, and can also hold back a kernel until the watcher has left.
        finished = actual.fingerprints() if methods and self.await_quiet else []
        baseline = baseline or call_baseline()
        expected = baseline if workers.baseline is workers.reference else runner.call(workers.reference)
        if finished and differing(finished, actual.fingerprints()):
            if isinstance(own, GatedTurn):  # its worker has not waited for the other streams
                raise NotGated(workers.candidate, may_be_chance=False)
            raise WorkerFault(Status.RULE_VIOLATION, "Its output changes after the call has ended.")
        first = calls - 1 if not methods and (actual.reuses_buffers or expected.reuses_buffers) else 0
        try:
            undecided = self._checker.check(expected, actual, first=first)
        except WorkerFault:
            is_gated = isinstance(methods.get(workers.reference), GatedTurn)
            if not is_gated or self._checker.random_outputs.differ:
                raise
            self._checker.check(runner.call(workers.reference), actual)
            raise NotGated(workers.baseline, may_be_chance=False) from None
        self._give_up_on(undecided)
        return Round(actual, baseline, not undecided)

    def try_gate(self, side: WorkerHandle, method: GatedTurn) -> None:
        """Raises NotGated unless the side's result is right for inputs that came after its call."""
        oracle, reference = self._oracle, self._workers.reference
        self._draw(1, moves=False)
        gated = oracle.runner.call(side, method=method, decoy=oracle.next_sample(self._mix[0]))
        if side is not self._workers.candidate:
            first = thinned(gated.outputs[0])
            if not repeats(oracle, first, thinned(oracle.runner.call(side).outputs[0])):
                raise NotGated(side, may_be_chance=False)
            return
        expected = oracle.runner.call(reference)
        try:
            self._checker.check(expected, gated)
        except WorkerFault:  # it is refused only if it is wrong without the gate too
            self._checker.check(expected, self._checker.call_candidate())
            raise NotGated(side, may_be_chance=False) from None

    def _draw(self, calls: int, *, moves: bool) -> None:
        """Inputs that stay in place leave valid ones there, for a worker that looks before they come."""
        oracle = self._oracle
        samples = [oracle.next_sample(self._chooser.choice(self._mix)) for _ in range(calls)]
        oracle.set_inputs(samples, moves=moves)

    def _give_up_on(self, probes: set[Probe]) -> None:
        self._mix = [probe for probe in self._mix if probe not in probes]
        if not self._mix:
            raise ProblemError("The reference's own rounding errors are too large to tell right from wrong.")
