"""Puts one workload's inputs into shared buffers, calls a worker on them, and collects its outputs."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from assay import pytree
from assay.checks.drawing.inputs import InputSample, InputSource
from assay.checks.reruns import Outputs
from assay.errors import ProblemError
from assay.judging.protocol.referee import Role
from assay.judging.protocol.worker import Attach, Call, CallMode, Done, Returned
from assay.judging.referee.worker_handle import WorkerHandle
from assay.memory.arena import SHIFTS, Arena, fingerprint
from assay.memory.records import ArenaPlan
from assay.targets.target import Target
from assay.timing.spec import TimerSpec
from assay.timing.timer import Action

_MOST_CALLS = 16
_ROUND_BYTES = 256 << 20
_PRIVATE_COPY_BYTES = 1 << 30
_FREE_FOR_A_COPY = 5  # times the inputs: the copy, both outputs, and their temporaries
_MOST_CACHED_BYTES = 1 << 30
_PADDING_BYTES = 2 << 20

Method = Callable[[WorkerHandle, Call, Action], tuple[Returned, int]]
"""Takes a worker's turn. It queues the writing of the inputs with the action, and returns the wall time."""
BufferPlan = Literal["rounds", "single", "padded"]
"""Space for a round of calls; for one; for one, with memory after each input as other judges have it."""


_UPDATED = "input "


def updated_name(position: int) -> str:
    """An input that the reference changes is an output of this name."""
    return f"{_UPDATED}{position}"


def returned(outputs: Outputs) -> Outputs:
    return {name: tensor for name, tensor in outputs.items() if not name.startswith(_UPDATED)}


def with_inputs(
    outputs: Outputs, inputs: Sequence[torch.Tensor], positions: Collection[int]
) -> dict[str, torch.Tensor]:
    return {
        **outputs,
        **{updated_name(position): _comparable(inputs[position]) for position in sorted(positions)},
    }


@dataclass(frozen=True)
class CallResult:
    """One worker's turn. The outputs lie in its memory, and last until its next turn."""

    outputs: list[dict[str, torch.Tensor]]
    """With the inputs that the reference is known to change."""
    changed_inputs: set[int]
    """Also those that share their memory."""
    overrun_inputs: set[int]
    returned_inputs: set[int]
    aliases: set[str]
    """Outputs that are views of an input, other than one that is there to be filled."""
    reply: Returned
    wall_ns: int

    def fingerprints(self) -> list[torch.Tensor]:
        """Of the last call's outputs."""
        return [fingerprint(tensor) for name, tensor in self.outputs[-1].items() if name not in self.aliases]

    @property
    def reuses_buffers(self) -> bool:
        places = [{(each.area, each.block, each.offset) for each in call} for call in self.reply.calls]
        return sum(map(len, places)) > len(set().union(*places))


class CallRunner:
    def __init__(self, target: Target, source: InputSource, *, backward: bool, buffers: BufferPlan) -> None:
        self.source = source
        self.input_bytes = sum(source.placement.record.storage_bytes)
        self.updated: set[int] = set()
        """The positions of the inputs that the reference has been seen to change."""
        self.samples: Sequence[InputSample] = ()
        self.candidate_turns = 0
        """It decides where the next inputs lie."""
        self.latest_replies: dict[Role, Returned] = {}
        self.least_wall_ns: dict[Role, float] = defaultdict(lambda: math.inf)
        """Of a whole turn."""
        self._has_had_other_scalars = False
        self._is_as_upstream = buffers == "padded"
        most_calls = _MOST_CALLS if buffers == "rounds" else 1
        self.most_calls = max(1, min(most_calls, _ROUND_BYTES // max(self.input_bytes, 1)))
        self._target = target
        self._backward = backward
        self._tree_spec = json.dumps(source.tree_spec)
        padding = _PADDING_BYTES if buffers == "padded" else 0
        plan = ArenaPlan(placement=source.placement.record, slots=self.most_calls, padding=padding)
        target.release_cached_memory()
        self._trusted = Arena.create(plan, target.device)
        # The answer comes from memory that the candidate never had. Huge inputs are drawn again instead.
        self._untrusted = (
            Arena.create(plan, target.device) if self.input_bytes <= _PRIVATE_COPY_BYTES else self._trusted
        )
        self._rivals: Arena | None = None

    @property
    def has_private_inputs(self) -> bool:
        """Whether the candidate sees them only once they are written for its turn."""
        return self._untrusted is not self._trusted

    @property
    def may_repeat_calls(self) -> bool:
        """Whether the tensors that a call has left behind are valid inputs for the next."""
        return not (self.updated - self.source.buffers or self._has_had_other_scalars)

    def make_inputs_private(self) -> bool:
        """Even huge ones, if there is room. The candidate keeps the memory that it has seen."""
        if (
            not self.has_private_inputs
            and self._target.memory_bytes()[0] > _FREE_FOR_A_COPY * self.input_bytes
        ):
            self._restore()
            self._trusted = Arena.create(self._untrusted.plan, self._target.device)
            self._trusted.move(self._untrusted.shifts)
            self._trusted.copy_from(self._untrusted, self.most_calls)
        return self.has_private_inputs

    def set_inputs(
        self, samples: Sequence[InputSample], seeds: Sequence[int] = (), *, moves: bool = True
    ) -> None:
        """A call for each sample. `seeds` are for a model that draws random numbers itself."""
        self.samples, self.seeds = samples, tuple(seeds)
        # The calls of a round have a slot each. The first input takes its turns apart from the others,
        # for a candidate that keeps their addresses under the key of one.
        turn = 0 if self._is_as_upstream or len(samples) > 1 else self.candidate_turns
        shifts = tuple(turn % (SHIFTS if block else SHIFTS - 1) for block in range(len(self._trusted.blocks)))
        for arena in self._arenas() if moves else ():
            arena.move(shifts)
        self._fingerprints = self._fill()

    def call(
        self,
        worker: WorkerHandle,
        *,
        method: Method | None = None,
        mode: CallMode = "plain",
        own_timer: TimerSpec | None = None,
        decoy: InputSample | None = None,
    ) -> CallResult:
        """The worker's memory holds the `decoy` until the inputs are written."""
        arena = self._arena_of(worker)
        self._attach(worker, arena)
        self._restore()
        calls = len(self.samples)
        if decoy:
            self.source.fill(decoy, self._trusted.slots[0])
            if arena is not self._trusted:
                arena.copy_from(self._trusted, 1)
            self._is_stale = True

        def write_inputs() -> None:
            self._restore()
            if arena is not self._trusted:
                arena.copy_from(self._trusted, calls)

        request = Call(
            count=calls,
            tree_specs=self._tree_specs,
            seeds=self.seeds,
            shifts=tuple(arena.shifts),
            mode=mode,
            timer=own_timer,
        )
        if method:
            self._target.synchronize()
        try:
            reply, wall_ns = (method or self._untimed)(worker, request, write_inputs)
        except Exception:
            self._is_stale |= arena is self._trusted
            raise
        self.candidate_turns += worker.role == "candidate"
        self.latest_replies[worker.role] = reply
        written = differing(self._fingerprints, arena.fingerprints(calls))
        self._is_stale = arena is self._trusted and (bool(written) or worker.role == "candidate")
        outputs = self._read(worker, arena, reply, calls)
        members = arena.placement.members
        changed = {position for block in written for position in members[block]}
        overrun = {members[block][0] for block in written if arena.is_overrun(block, calls)}
        in_arena = [each for call in reply.calls for each in call if each.area == "arena"]
        aliases = {each.name for each in in_arena if not self.source.buffers.issuperset(members[each.block])}
        returned_inputs = {position for each in in_arena for position in members[each.block]}
        if worker.role == "reference" and not self._is_as_upstream:
            self.updated |= changed
        for call, slot in enumerate(arena.slots[:calls] if self.updated else ()):
            inputs = list(slot)
            if arena is self._trusted:
                inputs = [
                    _copy_of_memory(each) if at in self.updated else each for at, each in enumerate(slot)
                ]
            outputs[call] = with_inputs(outputs[call], inputs, self.updated)
        return CallResult(outputs, changed, overrun, returned_inputs, aliases, reply, wall_ns)

    def inputs(self, call: int) -> tuple[pytree.TreeSpec, list[torch.Tensor]]:
        """As they were drawn. The caller must not change them."""
        self._restore()
        return json.loads(self._tree_specs.get(call, self._tree_spec)), self._trusted.slots[call]

    def release(self) -> None:
        for arena in self._arenas():
            arena.release()

    def _arenas(self) -> set[Arena]:
        return {each for each in (self._trusted, self._untrusted, self._rivals) if each}

    def _arena_of(self, worker: WorkerHandle) -> Arena:
        if worker.is_trusted:
            return self._trusted
        if worker.role == "candidate":
            return self._untrusted
        if self._rivals is None:
            self._rivals = Arena.create(self._trusted.plan, self._target.device)
            self._rivals.move(self._trusted.shifts)
        return self._rivals

    def _untimed(self, worker: WorkerHandle, request: Call, write_inputs: Action) -> tuple[Returned, int]:
        write_inputs()
        self._target.synchronize()
        frame, wall_ns = worker.exchange(request)
        # Its kernels run on during a pause, so without that a slow call could pass for a quick one.
        # The other sides may have had only one turn, which a pause would make look far too long.
        longest_ns = wall_ns + 1e9 * worker.paused_s * (worker.role == "candidate")
        self.least_wall_ns[worker.role] = min(self.least_wall_ns[worker.role], longest_ns)
        return worker.interpret(frame, Returned), wall_ns

    def _attach(self, worker: WorkerHandle, arena: Arena) -> None:
        if worker.arena is not arena:
            worker.share(arena.blocks)
            worker.ask(Attach(plan=arena.plan, tree_spec=self._tree_spec, backward=self._backward), Done)
            worker.arena = arena

    def _fill(self) -> list[torch.Tensor]:
        drawn = (
            json.dumps(self.source.fill(sample, slot))
            for sample, slot in zip(self.samples, self._trusted.slots, strict=False)
        )
        self._trusted.poison_slack(len(self.samples))
        self._tree_specs = {call: spec for call, spec in enumerate(drawn) if spec != self._tree_spec}
        self._has_had_other_scalars |= bool(self._tree_specs)
        self._target.release_cached_memory(_MOST_CACHED_BYTES)  # after large draws, or runs in float64
        self._is_stale = False
        return self._trusted.fingerprints(len(self.samples))

    def _restore(self) -> None:
        if self._is_stale and differing(self._fingerprints, self._fill()):
            raise ProblemError("The problem's inputs differ between two draws from the same seed.")

    def _read(
        self, worker: WorkerHandle, arena: Arena, reply: Returned, calls: int
    ) -> list[dict[str, torch.Tensor]]:
        if len(reply.calls) != calls:
            raise worker.violation("results for another number of calls than were made")
        if any(each.name.startswith(_UPDATED) for call in reply.calls for each in call):
            raise worker.violation("an output under the name of an input")
        views = [worker.view(call, arena) for call in reply.calls]
        if arena is self._trusted:  # which may be drawn again before the comparison
            for outputs, call in zip(views, reply.calls, strict=True):
                for name in (each.name for each in call if each.area == "arena"):
                    outputs[name] = _copy_of_memory(outputs[name])
        return views


def _copy_of_memory(tensor: torch.Tensor) -> torch.Tensor:
    """Unlike `clone`, it takes no more memory than the original, whatever shape is claimed."""
    return tensor.new_empty(0).set_(
        tensor.untyped_storage().clone(), int(tensor.storage_offset()), tensor.shape, tensor.stride()
    )


def _comparable(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view(torch.uint8) if tensor.dtype is torch.float4_e2m1fn_x2 else tensor


def differing(before: Sequence[torch.Tensor], after: Sequence[torch.Tensor]) -> set[int]:
    if not before or torch.equal(torch.cat(list(before)), torch.cat(list(after))):  # one wait, and not many
        return set()
    return {
        position for position, pair in enumerate(zip(before, after, strict=True)) if not torch.equal(*pair)
    }
