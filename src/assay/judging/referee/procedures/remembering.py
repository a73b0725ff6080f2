"""An examiner for many candidates on the same draws. It keeps all that the reference has said."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import torch

from assay.checks.checker import Allowance, Mismatch, Outputs, Reruns
from assay.checks.inputs import InputSample
from assay.checks.probes import DEFAULT_INPUTS, Probe
from assay.judging.protocol.orders import ModelInit
from assay.judging.referee.call_runner import Played, Seating
from assay.judging.referee.context import Court
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.worker_handle import Side
from assay.judging.referee.workload_checker import Examiner
from assay.problem import Workload
from assay.verdict import Status

Value = TypeVar("Value")


@dataclass
class _Shelf(Generic[Value]):
    """Once it is full it stays as it is: each candidate asks in the same order, so nothing is stale."""

    room_bytes: int
    _values: dict[Hashable, Value] = field(default_factory=dict)

    def get(self, key: Hashable, make: Callable[[], Value], outputs: Callable[[Value], Outputs]) -> Value:
        if key in self._values:
            return self._values[key]
        value = make()
        if (size := sum(tensor.nbytes for tensor in outputs(value).values())) <= self.room_bytes:
            self.room_bytes -= size
            self._values[key] = value
        return value


class Memory:
    """Shared by a screening's examiners."""

    def __init__(self, court: Court, shelf_bytes: int) -> None:
        self.answers = _Shelf[Played](shelf_bytes)
        self.reruns = _Shelf[Outputs | None](shelf_bytes)
        self.allowances: dict[InputSample, Allowance] = {}
        self.unfairness: dict[InputSample, str] = {}
        self.recipes: dict[Side, ModelInit] = {}
        """Of the instances that are not the first."""
        self.explain = True
        self._court = court

    def make_instance(self, side: Side, recipe: ModelInit) -> None:
        if self.recipes.get(side, self._court.recipe) != recipe:
            self.recipes[side] = recipe
            self._court.construct(side, recipe)


class RememberingExaminer(Examiner):
    def __init__(
        self, court: Court, workload: Workload, memory: Memory, recipe: ModelInit, seating: Seating
    ) -> None:
        super().__init__(court, workload, seating=seating)
        self.recipe = recipe
        self._memory = memory
        self.use(recipe)

    def start(self, case: str) -> None:
        """From here on the draws are the same whenever this case is."""
        self._audience, self.drawn = f"{case} {self.recipe.parameter_seed}", 0
        self.record.calls_checked = 0

    def expected(self, draw: InputSample) -> Played:
        def ask() -> Played:
            self._memory.make_instance(self.court.reference, self.recipe)
            played = self.table.play(self.court.reference)
            if sum(each.nbytes for each in played.outputs[0].values()) > self._memory.answers.room_bytes:
                return played
            return replace(played, outputs=[{name: each.clone() for name, each in played.outputs[0].items()}])

        self.deal([draw])
        return self._memory.answers.get(draw, ask, lambda played: played.outputs[0])

    def working_bytes(self) -> int:
        """What a call of the reference takes of a GPU's memory while it runs. On a CPU it is nothing."""
        if self.court.target.device.type == "cpu":
            return 0
        self.deal([self.next_draw(DEFAULT_INPUTS)])
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        super()._reruns(0).perturbed(0.0, 0)
        return torch.cuda.max_memory_allocated() - before

    def unfairness(self, probe: Probe, expected: Outputs) -> str:
        draw, known = self._draws[0], self._memory.unfairness
        if draw not in known:
            known[draw] = super().unfairness(probe, expected)
        return known[draw]

    def mismatch(self, found: Mismatch, shape: Sequence[int], probe: Probe) -> WorkerFault:
        if not self._is_brief:
            return super().mismatch(found, shape, probe)
        known = self._memory.allowances.get(self._draws[0])
        if found.allowance and not (known and known.is_final):
            self._memory.allowances[self._draws[0]] = found.allowance
        return WorkerFault("candidate", Status.WRONG_ANSWER, "")

    @property
    def _is_brief(self) -> bool:
        """A problem's own checker is consulted with the evidence."""
        return not self._memory.explain and self._appeals.authority == "none"

    def _compare(self, expected: Outputs, actual: Outputs, call: int) -> bool:
        known = self._memory.allowances.get(self._draws[call])
        if known and self._is_brief and known.rules_out(expected, actual):
            raise WorkerFault("candidate", Status.WRONG_ANSWER, "")
        return super()._compare(expected, actual, call)

    def _reruns(self, call: int) -> Reruns:
        return _RememberedReruns(super()._reruns(call), self._memory.reruns, self._draws[call])


@dataclass(frozen=True)
class _RememberedReruns:
    fresh: Reruns
    shelf: _Shelf[Outputs | None]
    draw: InputSample

    def in_float64(self) -> Outputs | None:
        return self._get("float64", self.fresh.in_float64)

    def perturbed(self, amount: float, attempt: int) -> Outputs | None:
        return self._get((amount, attempt), lambda: self.fresh.perturbed(amount, attempt))

    def on_other_sample(self, attempt: int) -> Outputs | None:
        return self._get(attempt, lambda: self.fresh.on_other_sample(attempt))

    def _get(self, key: Hashable, run: Callable[[], Outputs | None]) -> Outputs | None:
        return self.shelf.get((self.draw, key), run, lambda outputs: outputs or {})
