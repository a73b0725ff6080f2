"""Three ways to take a worker's turn, which differ in what lies between the start and the stop."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch

from assay.judging.protocol.worker import Call, Done, Finish, Returned
from assay.judging.referee.call_runner import CallRunner, differing
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.worker_handle import WorkerHandle
from assay.memory.arena import fingerprint
from assay.memory.records import OutputLocation
from assay.sandbox.channel import Frame
from assay.targets.target import Target
from assay.timing.timer import Action, QueuedCall, Timer, Turn

_LEAST_TIMEOUT_S, _TIMEOUT_IN_CALLS = 2.0, 10
_LONGEST_SPIN_S = 0.05


class NotGated(Exception):
    """A call did not run behind the gate. Its worker is ready for the next."""

    def __init__(self, worker: WorkerHandle, *, may_be_chance: bool) -> None:
        super().__init__(worker.role)
        self.worker = worker
        self.may_be_chance = may_be_chance
        """It was only late, which a busy host can cause."""


@dataclass(frozen=True)
class WholeTurn:
    """From the request to the reply."""

    timer: Callable[[Turn], object]

    def __call__(self, worker: WorkerHandle, request: Call, write_inputs: Action) -> tuple[Returned, int]:
        exchanges: list[tuple[Frame, int]] = []

        def turn() -> int:
            exchanges.append(worker.exchange(request))
            return exchanges[0][1]

        write_inputs()
        self.timer(turn)
        return worker.interpret(exchanges[0][0], Returned), exchanges[0][1]


class PreparedTurns:
    """Only the model's calls are timed, so there is no bookkeeping that a candidate could gain by skipping.

    A worker names its outputs after the clock has stopped. They must lie where its last ones did, and stay
    as they were. Otherwise the time that it takes to name them counts too.
    """

    def __init__(self, runner: CallRunner, target: Target, timer: Timer, *, stays_awake: bool) -> None:
        self._run = self._run_awake if stays_awake else self._run_stopped
        self.samples_ns: list[float] = []
        self._runner = runner
        self._target = target
        self._timer = timer
        self._places: deque[set[OutputLocation]] = deque(maxlen=2)  # a model may keep its last output

    def expect_outputs_as_in(self, reply: Returned) -> None:
        self._places.append(_places(reply))

    def __call__(self, worker: WorkerHandle, request: Call, write_inputs: Action) -> tuple[Returned, int]:
        changes = {"mode": "prepared", "ticket": worker.gate.shut()}
        timed_ns, has_replied = self._run(worker, request.model_copy(update=changes), write_inputs)
        known = [] if worker.is_trusted else list(filter(worker.is_mapped, set().union(*self._places)))
        snapshot = _Snapshot(self._runner, worker, known)
        self._target.synchronize()
        naming_ns = 0 if has_replied else _await_done(worker)
        frame, finish_ns = worker.exchange(Finish())
        reply = worker.interpret(frame, Returned)
        is_settled = worker.is_trusted or snapshot.still_holds(_places(reply))
        self.samples_ns.append(
            (timed_ns + (0 if is_settled else naming_ns + finish_ns)) / max(request.count, 1)
        )
        self.expect_outputs_as_in(reply)
        return reply, round(timed_ns)

    def _run_stopped(self, worker: WorkerHandle, request: Call, write_inputs: Action) -> tuple[float, bool]:
        """Where call time is scored: awake, it could compute while the caches are flushed."""
        worker.ask(request, Done)
        worker.await_stop()
        write_inputs()
        worker.gate.open()
        return self._timer.call_ns(lambda: _await_done(worker), trusted=worker.is_trusted), True

    def _run_awake(self, worker: WorkerHandle, request: Call, write_inputs: Action) -> tuple[float, bool]:
        """Beside device time. Neither process sleeps, since launches take twice as long just after that."""
        has_replied = False

        def turn() -> int:
            nonlocal has_replied
            start_ns = time.perf_counter_ns()
            if not worker.gate.let_through(_LONGEST_SPIN_S):
                has_replied = True
                _await_done(worker)
            worker.stop()
            return time.perf_counter_ns() - start_ns

        with worker.left_running(request):
            write_inputs()
            return self._timer.call_ns(turn, trusted=worker.is_trusted), has_replied


@dataclass(frozen=True)
class GatedTurn:
    """The worker queues its call, and is stopped before the inputs are written."""

    runner: CallRunner
    target: Target
    run: Callable[[QueuedCall], bool]
    """Lets the call through. False if it does not end."""
    patience_s: float
    """For the reply. A worker that waits for the device sends none while the gate is shut."""
    times_launches: bool = False
    rehearses: bool = False

    def __call__(self, worker: WorkerHandle, request: Call, write_inputs: Action) -> tuple[Returned, int]:
        gate, snapshots, is_late, launch_ns = worker.gate, [], False, 0

        def time_launches() -> None:
            nonlocal launch_ns
            launch_ns = gate.time_launches(self.patience_s) or round(1e9 * self.patience_s)

        def give_way() -> None:
            nonlocal is_late
            is_late = True
            write_inputs()
            self.target.synchronize()
            gate.open()

        changes = {"mode": "gated", "ticket": gate.shut(), "rehearses": self.rehearses}
        changes["measures_memory"] = request.mode == "measured"
        try:
            frame, wall_ns = worker.exchange(
                request.model_copy(update=changes),
                on_delay=(self.patience_s, give_way),
                meanwhile=time_launches if self.times_launches else None,
            )
            reply = worker.interpret(frame, Returned)
            worker.await_stop()
            call = QueuedCall(
                gate,
                trusted=worker.is_trusted,
                write_inputs=write_inputs,
                snapshot=lambda: snapshots.append(_Snapshot(self.runner, worker, _places(reply))),
                timeout_s=_LEAST_TIMEOUT_S + _TIMEOUT_IN_CALLS * self.runner.least_wall_ns[worker.role] / 1e9,
                launch_ns=launch_ns,
            )
            with worker.time.charging():
                has_ended = not is_late and self.run(call)
        except WorkerFault as fault:
            if fault.fatal:
                raise
            raise NotGated(worker, may_be_chance=False) from fault
        finally:
            gate.open()
        if has_ended and all(each.still_holds(_places(reply)) for each in snapshots):
            return reply, wall_ns
        worker.ask(Finish(), Done)
        raise NotGated(worker, may_be_chance=is_late)


class _Snapshot:
    """Checksums of some places in a worker's memory, and of the inputs that a call is to change."""

    def __init__(self, runner: CallRunner, worker: WorkerHandle, places: Iterable[OutputLocation]) -> None:
        self._runner, self._worker = runner, worker
        self._outputs = {place: self._output(place) for place in places}
        self._inputs = self._updated_inputs()

    def still_holds(self, places: set[OutputLocation]) -> bool:
        if not places <= self._outputs.keys():
            return False
        before = [*(self._outputs[place] for place in places), *self._inputs]
        return not differing(before, [*map(self._output, places), *self._updated_inputs()])

    def _output(self, place: OutputLocation) -> torch.Tensor:
        assert self._worker.arena
        return fingerprint(self._worker.view([place], self._worker.arena)[place.name])

    def _updated_inputs(self) -> list[torch.Tensor]:
        arena, calls = self._worker.arena, len(self._runner.samples)
        return arena.fingerprints(calls) if arena and self._runner.updated else []


def _await_done(worker: WorkerHandle) -> int:
    frame, wall_ns = worker.proceed()
    worker.interpret(frame, Done)
    return wall_ns


def _places(reply: Returned) -> set[OutputLocation]:
    return {place.model_copy(update={"name": ""}) for call in reply.calls for place in call}
