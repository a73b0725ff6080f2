"""The calls that an image must get right, with the reference's answers. One set serves several images."""

from collections.abc import Sequence

from assay.checks.compared import Decision
from assay.judging.aarch64 import inputs
from assay.judging.aarch64.call_runner import EmulatedRunner
from assay.judging.aarch64.inputs import ArgumentSample, InputFamily
from assay.judging.aarch64.reference import ReferenceFunction, TestCase
from assay.judging.protocol.seeds import derive
from assay.judging.referee.errors import WorkerFault
from assay.targets.aarch64.execution import Words
from assay.verdict import Check, Status


class TestResults:
    """How one image has done so far."""

    def __init__(self) -> None:
        self.calls = 0
        self.checks: dict[str, Check] = {}

    def note(self, check: Check) -> None:
        if check.result != "skipped" or check.id not in self.checks:
            self.checks[check.id] = check


class TestSet:
    def __init__(self, reference: ReferenceFunction, secret: str) -> None:
        """Raises ProblemError."""
        self._reference = reference
        self._secret = secret
        self._usual = self._make_cases(inputs.families(reference.signature), "usual")
        reference.validate([each for _, each in self._usual if isinstance(each, TestCase)])

    def timed(self, salt: str) -> list[TestCase]:
        """They derive from `salt`, so that no other candidate sees them."""
        cases = self._make_cases(inputs.timed_families(self._reference.signature), "timed", salt)
        return [each for _, each in cases if isinstance(each, TestCase)]

    def run_probes(self, runner: EmulatedRunner, results: TestResults) -> None:
        """Raises WorkerFault, as the next two do."""
        self._run(self._usual, runner, results)
        runner.check_against_core()

    def run_harder_probes(self, runner: EmulatedRunner, results: TestResults) -> None:
        self._run(
            self._make_cases(2 * inputs.families(self._reference.signature, further=True), "harder"),
            runner,
            results,
        )
        runner.check_against_core()

    def traces(self, cases: Sequence[TestCase], runner: EmulatedRunner, results: TestResults) -> list[Words]:
        found = [self._run_case(each, "traced-calls", runner, results, traced=True) for each in cases]
        runner.check_against_core()
        return [trace for trace in found if trace is not None]

    def _make_cases(self, families: Sequence[InputFamily], *purpose: str) -> list[tuple[str, TestCase | str]]:
        """The default inputs come first, one at each guard page. The others' places are random."""
        cases = []
        for number, family in enumerate(families):
            seed = derive(self._secret, *purpose, number)
            at_end = number == 0 if number < 2 else bool(derive(self._secret, "place", seed) & 1)
            cases.append((family.probe.id, self._reference.make_case(ArgumentSample(family, seed, at_end))))
        return cases

    def _run(
        self, cases: Sequence[tuple[str, TestCase | str]], runner: EmulatedRunner, results: TestResults
    ) -> None:
        for name, case in cases:
            if isinstance(case, str):
                results.note(Check(id=name, result="skipped", note=case))
            else:
                self._run_case(case, name, runner, results)

    def _run_case(
        self, case: TestCase, name: str, runner: EmulatedRunner, results: TestResults, *, traced: bool = False
    ) -> Words | None:
        results.calls += 1
        try:
            answer = runner.call(case.values, case.sample, traced=traced)
            decision = self._reference.check(case, answer.outputs, results.calls)
        except WorkerFault as fault:
            results.note(Check(id=name, result="failed"))
            if case.sample.family is not inputs.DEFAULT_INPUTS and fault.status is not Status.WRONG_ANSWER:
                fault.add_context(f"On {case.sample.family.probe.description}: ")
            raise
        if decision is Decision.UNDECIDED:
            results.note(
                Check(id=name, result="skipped", note="the reference's own error is too large to tell")
            )
        else:
            results.note(Check(id=name, result="passed"))
        return answer.trace
