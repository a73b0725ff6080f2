"""A round: one turn of each side on the same fresh inputs, and the check of its outputs."""

import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch

from assay.checks.probes import Probe
from assay.errors import ProblemError
from assay.judging.protocol.worker import CallMode
from assay.judging.referee.call_runner import CallResult, Method, differing
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.timing.methods import GatedTurn, NotGated, WholeTurn
from assay.judging.referee.timing.rival import Rival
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
    reuses_buffers: bool
    """A model that does so has overwritten all answers but the last."""


class Rounds:
    def __init__(self, checker: WorkloadChecker, mix: Sequence[Probe], rival: Rival | None) -> None:
        self.await_quiet: Callable[[], None] | None = None
        """Set while the watcher can be used."""
        self._checker, self._oracle, self._workers = checker, checker.oracle, checker.context.workers
        self._mix, self._rival = mix, rival
        purpose = self._oracle.workload.id, checker.context.candidate_hash
        self._chooser = random.Random(checker.context.seed("mix", *purpose))
        # On a CPU the second turn is a tenth quicker. On a GPU the candidate always goes first, so that
        # the answer is nowhere in the device's memory while it runs.
        alternates = checker.context.target.device.type == "cpu" and self._oracle.runner.has_private_inputs
        self._is_baseline_first = itertools.cycle((False, alternates))

    def run(self, calls: int, methods: Methods, mode: CallMode = "plain") -> Round:
        workers, runner = self._workers, self._oracle.runner
        self._draw(calls, moves=all(isinstance(each, WholeTurn) for each in methods.values()))
        order = [workers.candidate, workers.baseline]
        if next(self._is_baseline_first):
            order.reverse()
        turns = {worker: self._take_turn(worker, methods, mode) for worker in order}
        actual, baseline = turns[workers.candidate][0], turns[workers.baseline][0]
        expected = baseline if workers.baseline is workers.reference else runner.call(workers.reference)
        for worker, (result, finished) in turns.items():
            if finished and differing(finished, result.fingerprints()):
                if isinstance(methods.get(worker), GatedTurn):  # it has not waited for the other streams
                    raise NotGated(worker, may_be_chance=False)
                reason = "Its output changes after the call has ended."
                raise WorkerFault(Status.RULE_VIOLATION, reason, role=worker.role)
        reuses_buffers = any(each.reuses_buffers for each in (actual, baseline, expected))
        first = calls - 1 if reuses_buffers and not methods else 0
        try:
            undecided = self._checker.check(expected, actual, first=first)
        except WorkerFault:
            is_gated = isinstance(methods.get(workers.reference), GatedTurn)
            if not is_gated or self._checker.random_outputs.differ:
                raise
            self._checker.check(runner.call(workers.reference), actual)
            raise NotGated(workers.baseline, may_be_chance=False) from None
        if self._rival:
            self._rival.check(expected, baseline, first)
        self._give_up_on(undecided)
        return Round(actual, baseline, not undecided, reuses_buffers)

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

    def _take_turn(
        self, worker: WorkerHandle, methods: Methods, mode: CallMode
    ) -> tuple[CallResult, list[torch.Tensor]]:
        """With checksums of the outputs, if they must not change from now on."""
        method = methods.get(worker)
        result = self._oracle.runner.call(worker, method=method, mode=mode)
        if worker.is_trusted or not self.await_quiet:
            return result, []
        if not isinstance(method, GatedTurn | WholeTurn):
            self.await_quiet()
        # Copy engines run unseen, and can also hold back a kernel until the watcher has left.
        return result, result.fingerprints() if methods else []

    def _draw(self, calls: int, *, moves: bool) -> None:
        """Inputs that stay in place leave valid ones there, for a worker that looks before they come."""
        oracle = self._oracle
        samples = [oracle.next_sample(self._chooser.choice(self._mix)) for _ in range(calls)]
        oracle.set_inputs(samples, moves=moves)

    def _give_up_on(self, probes: set[Probe]) -> None:
        self._mix = [probe for probe in self._mix if probe not in probes]
        if not self._mix:
            raise ProblemError("The reference's own rounding errors are too large to tell right from wrong.")
