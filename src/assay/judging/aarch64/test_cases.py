"""The calls that an image must get right, with the reference's answers. Several images may sit one."""

from collections.abc import Sequence

from assay.checks.checker import Decision
from assay.judging.aarch64 import inputs
from assay.judging.aarch64.call_runner import Refusal, Runner
from assay.judging.aarch64.inputs import Draw, Family
from assay.judging.aarch64.reference import Question, Reference
from assay.judging.protocol.seeds import derive
from assay.targets.aarch64.execution import Words
from assay.verdict import Check, Status


class Sheet:
    """How one image has done so far."""

    def __init__(self) -> None:
        self.calls = 0
        self.checks: dict[str, Check] = {}

    def note(self, check: Check) -> None:
        if check.result != "skipped" or check.id not in self.checks:
            self.checks[check.id] = check


class Exam:
    def __init__(self, reference: Reference, secret: str) -> None:
        """Raises ProblemError."""
        self._reference = reference
        self._secret = secret
        self._usual = self._ask(inputs.families(reference.signature), "usual")
        reference.check_health([each for _, each in self._usual if isinstance(each, Question)])

    def timed(self, audience: str) -> list[Question]:
        """They derive from `audience`, so that no other candidate sees them."""
        asked = self._ask(inputs.timed_families(self._reference.signature), "timed", audience)
        return [each for _, each in asked if isinstance(each, Question)]

    def set_probes(self, runner: Runner, sheet: Sheet) -> None:
        """Raises Refusal, as the next two do."""
        self._set(self._usual, runner, sheet)
        runner.check_against_core()

    def set_harder_probes(self, runner: Runner, sheet: Sheet) -> None:
        self._set(
            self._ask(2 * inputs.families(self._reference.signature, further=True), "harder"), runner, sheet
        )
        runner.check_against_core()

    def traces(self, questions: Sequence[Question], runner: Runner, sheet: Sheet) -> list[Words]:
        found = [self._put(each, "traced-calls", runner, sheet, traced=True) for each in questions]
        runner.check_against_core()
        return [trace for trace in found if trace is not None]

    def _ask(self, families: Sequence[Family], *purpose: str) -> list[tuple[str, Question | str]]:
        """The stock draws come first, and meet both guards. The others cannot be told by their places."""
        asked = []
        for number, family in enumerate(families):
            seed = derive(self._secret, *purpose, number)
            at_end = number == 0 if number < 2 else bool(derive(self._secret, "place", seed) & 1)
            asked.append((family.probe.id, self._reference.ask(Draw(family, seed, at_end))))
        return asked

    def _set(self, asked: Sequence[tuple[str, Question | str]], runner: Runner, sheet: Sheet) -> None:
        for name, question in asked:
            if isinstance(question, str):
                sheet.note(Check(id=name, result="skipped", note=question))
            else:
                self._put(question, name, runner, sheet)

    def _put(
        self, question: Question, name: str, runner: Runner, sheet: Sheet, *, traced: bool = False
    ) -> Words | None:
        sheet.calls += 1
        try:
            answer = runner.call(question.values, question.draw, traced=traced)
            finding = self._reference.check(question, answer.outputs, sheet.calls)
        except Refusal as refusal:
            sheet.note(Check(id=name, result="failed"))
            if (
                question.draw.family is not inputs.DEFAULT_INPUTS
                and refusal.status is not Status.WRONG_ANSWER
            ):
                refusal.args = (f"On {question.draw.family.probe.description}: {refusal}",)
            raise
        if finding is Decision.UNDECIDED:
            sheet.note(
                Check(id=name, result="skipped", note="the reference's own error is too large to tell")
            )
        else:
            sheet.note(Check(id=name, result="passed"))
        return answer.trace
