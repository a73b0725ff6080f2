"""Makes the calls of one workload, and holds each of the candidate's results against the reference's."""

import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import torch

from assay import pytree
from assay.checks import checker, comparison, evidence
from assay.checks.checker import Decision, Mismatch, Outputs, Reruns
from assay.checks.inputs import InputSample, InputSource
from assay.checks.oversize import RefusingOversize, check_fits
from assay.checks.probes import DEFAULT_INPUTS, Probe
from assay.checks.tolerance import Tolerances
from assay.errors import ProblemError
from assay.formats.upstream import CheckedCall, CheckResult
from assay.judging.protocol.orders import ModelInit
from assay.judging.referee.call_runner import Manner, Played, Seating, Table
from assay.judging.referee.context import Court, WorkloadRecord
from assay.judging.referee.custom_checker import Appeals, in_one_type
from assay.judging.referee.errors import FatalProbe, WorkerFault
from assay.judging.referee.reference_error import CallReruns, Models
from assay.memory.layout import Layout
from assay.problem import Workload
from assay.verdict import Check, Evidence, Status


class Examiner:
    def __init__(
        self,
        court: Court,
        workload: Workload,
        gradients: Sequence[Layout] = (),
        *,
        like: "Examiner | None" = None,
        seating: Seating = "rounds",
    ) -> None:
        """`gradients` are the layouts of the float outputs, for a workload that goes backward too.

        `like` has examined the same instances on other sizes.
        """
        self.court = court
        self.workload = workload
        strict = court.options.rules == "strict"

        def arguments(seed: int) -> Sequence[object]:
            drawn = court.program.draw_inputs(workload, seed)
            return (
                [*drawn, [torch.empty(layout.shape).uniform_(-1, 1) for layout in gradients]]
                if gradients
                else drawn
            )

        memory_bytes = court.target.memory_bytes()[1]
        with RefusingOversize(memory_bytes):
            court.program.prepare(workload)
            source = InputSource(arguments, court.target.device, court.program.cast, probing=strict)
        input_bytes = sum(layout.span_bytes for layout in source.layouts)
        check_fits(input_bytes, memory_bytes, "The inputs")
        court.make_room(2 * input_bytes if like is None else 0)
        seating = seating if strict else "forgiving"
        self.table = Table(court.target, source, backward=workload.backward, seating=seating)
        court.tables.append(self.table)
        self.record = WorkloadRecord(workload.id, inputs=tuple(map(str, source.layouts)))
        options = court.options
        types = [layout.element for layout in source.layouts]
        self.tolerances = Tolerances(types, options.allow_tf32, options.rtol, options.atol)
        self.is_random: bool = like.is_random if like else False
        """The reference draws random numbers, so both sides are seeded alike for each call."""
        self.has_state = False
        """Its answer depends on earlier calls, so it cannot be run again for a second opinion."""
        self.stock_non_finite = 0
        self.circumstance = ""
        self.drawn = 0
        self._appeals = Appeals(court.home.checker_scope)
        self._audience: str = "" if like is None else like._audience
        self._models: Models = (
            like._models if like else Models(court, court.recipe, backward=workload.backward)
        )

    def use(self, recipe: ModelInit) -> None:
        self._models = Models(self.court, recipe, backward=self.workload.backward)

    def next_draw(self, probe: Probe) -> InputSample:
        self.drawn += 1
        return InputSample(probe, self.court.seed("input", self.workload.id, self.drawn, self._audience))

    def go_private(self) -> None:
        """From here on the draws are this candidate's own: no other sees them, even with the same seed."""
        self._audience = self.court.candidate_hash

    def expected(self, draw: InputSample) -> Played:
        """Deals the draw, and returns the reference's result, which an earlier verdict may have left."""
        self.deal([draw])
        court = self.court
        if self._audience or self.has_state or not court.job.stays:
            return self.table.play(court.reference)
        if (played := court.memo.answer(draw)) is None:
            played = self.table.play(court.reference)
            court.memo.keep(draw, played)
        return played

    def deal(self, draws: Sequence[InputSample], *, seed: int | None = None) -> None:
        self.court.heartbeat()
        self._draws = draws
        derived = [self.court.seed("call", draw.seed) for draw in draws] if self.is_random else []
        self._seeds = derived if seed is None else [seed]
        self.table.deal(draws, self._seeds)

    def answer(self, draw: InputSample) -> Played | str:
        """The reference's result, or why the draw is no fair test. Decided from the reference alone."""
        probe = draw.probe
        if probe.id in self.court.job.lessons.fatal_probes:
            return "the reference does not survive these inputs"
        try:
            expected = self.expected(draw)
        except Exception as error:
            starved = isinstance(error, WorkerFault) and error.status is Status.OUT_OF_MEMORY
            if probe is DEFAULT_INPUTS or starved or isinstance(error, torch.OutOfMemoryError):
                raise
            if (isinstance(error, WorkerFault) and error.fatal) or self.court.target.lasting_fault():
                raise FatalProbe(probe.id) from error
            return "the problem refuses these inputs"
        return self.unfairness(probe, expected.outputs[0]) or expected

    def unfairness(self, probe: Probe, expected: Outputs) -> str:
        outputs = list(expected.values())
        if probe is DEFAULT_INPUTS:
            return ""
        if not self.stock_non_finite and comparison.count_non_finite(outputs):
            return "the reference gives NaN or infinity"
        return "the reference gives only zeros" if comparison.all_zero(outputs) else ""

    def examine(self, probe: Probe, manner: Manner = "plain") -> tuple[str, Played | None]:
        """One checked call. Returns why it did not count, if so, and the candidate's turn, if it had one."""
        expected = self.answer(self.next_draw(probe))
        if isinstance(expected, str):
            return expected, None
        actual = self.table.play(self.court.candidate, manner=manner)
        undecided = self.check(expected, actual)
        return "the reference's own error is too large to tell" if undecided else "", actual

    def note(self, identifier: str, result: Literal["passed", "failed", "skipped"], note: str = "") -> None:
        self.record.checks.append(Check(id=identifier, result=result, note=note))

    @contextmanager
    def noting(self, check: str) -> Iterator[None]:
        try:
            yield
        except WorkerFault:
            self.note(check, "failed")
            raise
        self.note(check, "passed")

    def home_opinion(self, expected: Outputs, actual: Outputs, call: int = 0) -> CheckResult:
        home = self.court.home
        if home.checker_scope != "values":
            try:
                self.check_form(expected, actual, call)
            except WorkerFault as fault:
                return CheckResult(str(fault))

        def arguments() -> Any:
            tree_spec, tensors = self.table.inputs(call)
            return pytree.unflatten(tree_spec, [tensor.clone() for tensor in tensors])

        opinion = home.check(CheckedCall(self.workload, arguments, expected, actual))
        figures = self.record.figures
        figures |= {name: max(value, figures.get(name, value)) for name, value in opinion.figures.items()}
        return opinion

    def check(self, expected: Played, actual: Played, *, first: int = 0) -> set[Probe]:
        """Raises the candidate's fault, or returns the probes of the calls that could not be decided."""
        calls = range(first, len(self._draws))
        for call in calls if self._appeals.authority != "values" else ():
            self.check_form(expected.outputs[call], actual.outputs[call], call)
        self._check_conduct(expected, actual)
        undecided = [
            call for call in calls if self._check_values(expected.outputs[call], actual.outputs[call], call)
        ]
        return {self._draws[call].probe for call in undecided}

    def check_form(self, expected: Outputs, actual: Outputs, call: int = 0) -> None:
        if not expected:
            raise ProblemError("The reference returns no tensor.")
        if actual.keys() != expected.keys():
            raise self.refusal(f"It returns {_names(actual)}, expected {_names(expected)}.", call)
        for name, want in expected.items():
            got = actual[name]
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                raise self.refusal(f"{name} is {Layout.of(got)}, expected {Layout.of(want)}.", call, name)

    def refusal(self, reason: str, call: int = 0, output: str = "") -> WorkerFault:
        number = self.record.calls_checked + 1
        found = Evidence(
            kind="wrong", probe=self._draws[call].probe.id, call=number, output=output, pattern=reason
        )
        return WorkerFault("candidate", Status.WRONG_ANSWER, reason, evidence=found)

    def mismatch(self, found: Mismatch, shape: Sequence[int], probe: Probe) -> WorkerFault:
        number = self.record.calls_checked
        explained = evidence.explain(found.comparison, shape, output=found.output, probe=probe, call=number)
        reason = evidence.summarise(explained, probe.description + self.circumstance)
        return WorkerFault("candidate", Status.WRONG_ANSWER, reason.strip(), evidence=explained)

    def _check_conduct(self, expected: Played, actual: Played) -> None:
        if actual.overrun_buffers:
            reason = "It writes past the end of an output that was passed to it."
            raise WorkerFault("candidate", Status.MEMORY_FAULT, reason)
        if changed := actual.changed_inputs - expected.changed_inputs:
            raise self.refusal(
                f"It writes to input {min(changed)} or just past it, which the reference leaves alone."
            )
        if aliases := actual.aliases - expected.aliases:
            name = min(aliases)
            raise self.refusal(
                f"{name} is a view of an input, where the reference returns new memory.", output=name
            )

    def finding(self, expected: Outputs, actual: Outputs, call: int = 0) -> Decision | Mismatch:
        reruns = None if self.has_state else self._reruns(call)
        return checker.check(expected, actual, self._draws[call].probe, self.tolerances, reruns)

    def _reruns(self, call: int) -> Reruns:
        seed = self._seeds[call] if self._seeds else None
        return CallReruns(self._models, self.table, call, self._draws[call], seed)

    def _check_values(self, expected: Outputs, actual: Outputs, call: int) -> bool:
        """Returns whether the call could not be decided."""
        self.record.calls_checked += 1
        if not self._appeals.covers(expected):
            return self._compare(expected, actual, call)
        appeals, probe = self._appeals, self._draws[call].probe
        home = functools.partial(self.home_opinion, expected, call=call)

        def vouched() -> bool:
            return appeals.vouches(
                home, probe, expected, actual, lambda: self._reruns(call).on_other_sample(0)
            )

        asked = appeals.granted  # the comparison would only fail again, and slowly
        if asked and vouched():
            return False
        try:
            alike = in_one_type(expected, actual, list(self.tolerances.input_types))
            self.check_form(*alike, call)
            return self._compare(*alike, call) and not vouched()
        except WorkerFault as fault:
            if not asked and vouched():
                return False
            if appeals.is_unfair(home, probe, expected, fault):
                return True
            raise

    def _compare(self, expected: Outputs, actual: Outputs, call: int) -> bool:
        probe = self._draws[call].probe
        finding = self.finding(expected, actual, call)
        if not isinstance(finding, Mismatch):
            return finding is Decision.UNDECIDED
        if self.unfairness(probe, expected):
            return True
        raise self.mismatch(finding, expected[finding.output].shape, probe)


def _names(outputs: Outputs) -> str:
    names = [name[:60] for name in outputs]
    return ", ".join(names[:6] + ["..."] * (len(names) > 6)) or "no tensor"
