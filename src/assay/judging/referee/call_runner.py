"""Deals one workload's inputs to the workers in turn, and collects their outputs."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch

from assay import pytree
from assay.checks.inputs import InputSample, InputSource
from assay.errors import ProblemError
from assay.judging.protocol.messages import Attach, Call, Done, Returned
from assay.judging.referee.worker_handle import Side
from assay.memory.arena import Arena, fingerprint
from assay.memory.records import ArenaPlan
from assay.sandbox.channel import Frame
from assay.targets.target import Target
from assay.timing.spec import TimerSpec
from assay.timing.timer import Turn

_MOST_CALLS = 16
_ROUND_BYTES = 256 << 20
_PRIVATE_COPY_BYTES = 1 << 30
_FORGIVING_PADDING = 2 << 20

TimedCall = Callable[[Turn], object]
Manner = Literal["plain", "guarded", "profiled"]
Seating = Literal["rounds", "single", "forgiving"]
"""Room for a round of calls; for one; for one, with memory after each input as other judges have it."""


@dataclass(frozen=True)
class Played:
    """One worker's turn. The outputs lie in its memory, and last until its next turn."""

    outputs: list[dict[str, torch.Tensor]]
    changed_inputs: set[int]
    overrun_buffers: set[int]
    aliases: set[str]
    """Outputs that are views of an input, other than one that is there to be filled."""
    reply: Returned
    wall_ns: int

    def fingerprints(self) -> list[torch.Tensor]:
        """Of the last call's outputs."""
        return [fingerprint(tensor) for name, tensor in self.outputs[-1].items() if name not in self.aliases]

    @property
    def reuses_buffers(self) -> bool:
        places = [{(place.area, place.block, place.offset) for place in call} for call in self.reply.calls]
        return sum(map(len, places)) > len(set().union(*places))


class Table:
    def __init__(self, target: Target, source: InputSource, *, backward: bool, seating: Seating) -> None:
        self.source = source
        self.input_bytes = sum(layout.span_bytes for layout in source.layouts)
        most_calls = _MOST_CALLS if seating == "rounds" else 1
        self.most_calls = max(1, min(most_calls, _ROUND_BYTES // max(self.input_bytes, 1)))
        self._target = target
        self._backward = backward
        self._tree_spec = json.dumps(source.tree_spec)
        padding = _FORGIVING_PADDING if seating == "forgiving" else 0
        plan = ArenaPlan(layouts=source.layouts, slots=self.most_calls, padding=padding)
        target.release_cached_memory()
        self._trusted = Arena.create(plan, target.device)
        # The answer comes from memory that the candidate never had. Huge inputs are drawn again instead.
        self._untrusted = (
            Arena.create(plan, target.device) if self.input_bytes <= _PRIVATE_COPY_BYTES else self._trusted
        )

    def deal(self, draws: Sequence[InputSample], seeds: Sequence[int] = ()) -> None:
        """`seeds` are for a model that draws random numbers itself."""
        self._draws, self._seeds = draws, tuple(seeds)
        self._fingerprints = self._fill()

    def reseed(self, seeds: Sequence[int]) -> None:
        self._seeds = tuple(seeds)

    def play(
        self,
        side: Side,
        *,
        timer: TimedCall = lambda turn: turn(),
        manner: Manner = "plain",
        clocking: TimerSpec | None = None,
    ) -> Played:
        arena = self._untrusted if side.role == "candidate" else self._trusted
        self._seat(side, arena)
        self._restore()
        calls = len(self._draws)
        if arena is not self._trusted:
            arena.copy_from(self._trusted, calls)
        request = Call(
            count=calls, tree_specs=self._tree_specs, seeds=self._seeds, manner=manner, clocking=clocking
        )
        reply, wall_ns = self._turn(side, request, timer)
        changed = differing(self._fingerprints, arena.fingerprints(calls))
        self._spoilt = arena is self._trusted and (bool(changed) or side.role == "candidate")
        buffers = self.source.buffers
        places = (place for call in reply.calls for place in call if place.area == "arena")
        aliases = {place.name for place in places if place.block not in buffers}
        overrun = {position for position in changed & buffers if arena.is_overrun(position, calls)}
        return Played(
            self._read(side, arena, reply, calls), changed - buffers, overrun, aliases, reply, wall_ns
        )

    def play_empty(self, side: Side, calls: int, timer: TimedCall) -> None:
        """A round with everything in it but the model."""
        self._turn(side, Call(count=calls, manner="empty"), timer)

    def inputs(self, call: int) -> tuple[pytree.TreeSpec, list[torch.Tensor]]:
        """As they were dealt. The caller must not change them."""
        self._restore()
        return json.loads(self._tree_specs.get(call, self._tree_spec)), self._trusted.slots[call]

    def release(self) -> None:
        self._trusted.release()
        self._untrusted.release()

    def _turn(self, side: Side, request: Call, timer: TimedCall) -> tuple[Returned, int]:
        exchanges: list[tuple[Frame, int]] = []

        def turn() -> int:
            exchanges.append(side.exchange(request))
            return exchanges[0][1]

        self._target.synchronize()
        timer(turn)
        return side.interpret(exchanges[0][0], Returned), exchanges[0][1]

    def _seat(self, side: Side, arena: Arena) -> None:
        if side.arena is not arena:
            side.share(arena.blocks)
            side.ask(Attach(plan=arena.plan, tree_spec=self._tree_spec, backward=self._backward), Done)
            side.arena = arena

    def _fill(self) -> list[torch.Tensor]:
        drawn = (
            json.dumps(self.source.fill(draw, slot))
            for draw, slot in zip(self._draws, self._trusted.slots, strict=False)
        )
        self._tree_specs = {
            call: tree_spec for call, tree_spec in enumerate(drawn) if tree_spec != self._tree_spec
        }
        if self._untrusted is self._trusted:
            self._target.release_cached_memory()  # temporaries as large as the inputs
        self._spoilt = False
        return self._trusted.fingerprints(len(self._draws))

    def _restore(self) -> None:
        if self._spoilt and differing(self._fingerprints, self._fill()):
            raise ProblemError("The problem's inputs differ between two draws from the same seed.")

    def _read(self, side: Side, arena: Arena, reply: Returned, calls: int) -> list[dict[str, torch.Tensor]]:
        if len(reply.calls) != calls:
            raise side.violation("results for another number of calls than were made")
        views = [side.view(call, arena) for call in reply.calls]
        if arena is self._trusted:  # which may be drawn again before the comparison
            for outputs, call in zip(views, reply.calls, strict=True):
                for place in (place for place in call if place.area == "arena"):
                    outputs[place.name] = _copy_of_memory(outputs[place.name])
        return views


def _copy_of_memory(tensor: torch.Tensor) -> torch.Tensor:
    """Unlike `clone`, it takes no more room than the original, whatever shape is claimed."""
    return tensor.new_empty(0).set_(tensor.untyped_storage().clone(), 0, tensor.shape, tensor.stride())


def differing(before: Sequence[torch.Tensor], after: Sequence[torch.Tensor]) -> set[int]:
    return {
        position for position, pair in enumerate(zip(before, after, strict=True)) if not torch.equal(*pair)
    }
