"""Holds each of the candidate's results on one workload against the oracle's."""

import functools
import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from assay import pytree
from assay.checks import evidence
from assay.checks.accuracy import AccuracyMeter
from assay.checks.compared import Decision, Mismatch
from assay.checks.probes import DEFAULT_INPUTS, Probe, spread_over
from assay.checks.reruns import Outputs
from assay.formats.upstream import CheckedCall, CheckResult
from assay.judging.protocol.worker import CallMode, ModelInit
from assay.judging.referee.call_runner import CallResult, returned, updated_name, with_inputs
from assay.judging.referee.context import EvalContext
from assay.judging.referee.custom_checker import CustomChecker, in_one_type
from assay.judging.referee.errors import SkipCase, WorkerFault
from assay.judging.referee.findings import WorkloadRecord
from assay.judging.referee.random_outputs import RandomOutputs
from assay.judging.referee.reference.oracle import Oracle
from assay.memory.layout import Layout
from assay.memory.placement import copies
from assay.problem import Workload
from assay.verdict import Evidence, Status

_MOST_SINGLES, _MOST_LATER_SINGLES = 16, 3
_SPREAD_DRAWS = 3  # in a mean over rows, the lost elements can cancel by chance
_LARGE_BYTES = 256 << 20


@dataclass(frozen=True)
class WorkloadChecker:
    context: EvalContext
    oracle: Oracle
    record: WorkloadRecord
    custom: CustomChecker
    random_outputs: RandomOutputs
    circumstance: str = ""
    """What is special about the calls. In a refusal it follows the probe's description."""
    explains: bool = True
    """Otherwise a wrong answer may be refused with only a brief reason, which is much quicker."""
    meter: AccuracyMeter | None = None

    @classmethod
    def of(cls, oracle: Oracle, record: WorkloadRecord | None = None) -> "WorkloadChecker":
        """Without the `record` of a workload, its calls do not show in the verdict."""
        custom = CustomChecker(oracle.context.upstream.checker_scope)
        return cls(oracle.context, oracle, record or oracle.new_record(), custom, RandomOutputs())

    @classmethod
    def unvalidated(cls, context: EvalContext, workload: Workload) -> "WorkloadChecker":
        """For the procedures that take the problem as it is."""
        checker = cls.of(Oracle.open(context, workload))
        context.findings.workloads.append(checker.record)
        context.workers.reference.await_model()
        context.workers.reference.use_model(checker.oracle.models.init)
        return checker

    def with_model(self, init: ModelInit, candidates: ModelInit) -> "WorkloadChecker":
        """Each worker constructs its instance now, and keeps it until it is told to use another."""
        oracle = self.oracle.with_model(init)
        self.context.workers.reference.use_model(init)
        self.context.workers.candidate.use_model(candidates)
        return replace(self, oracle=oracle)

    def call_candidate(self, mode: CallMode = "plain") -> CallResult:
        return self.oracle.runner.call(self.context.workers.candidate, mode=mode)

    def check_probe(self, probe: Probe, mode: CallMode = "plain") -> tuple[str, CallResult | None]:
        """Returns why it did not count, if so, and the candidate's last result, if it ran.

        Where a probe's scale compounds, passing it is enough. If not, each input gets it alone.
        """
        compounding = self.context.findings.compounding_probes
        if self.explains and probe.id in compounding and (singles := self._single_probes(probe)):
            return self._check_singly(singles, mode)
        try:
            reason, result = self._check_sample(probe, mode)
        except WorkerFault as fault:
            if fault.status is not Status.WRONG_ANSWER or not (singles := self._single_probes(probe)):
                raise
            compounding.add(probe.id)
        else:
            is_settled = not reason or (result is None and not self._is_first_workload)
            if is_settled or not (singles := self._single_probes(probe)):
                return reason, result
            if result:
                compounding.add(probe.id)
        return self._check_singly(singles, mode)

    def check_alone(self, expected: CallResult, actual: CallResult, mode: CallMode = "plain") -> bool:
        """For a round of one call. Random outputs that look unusual are drawn again, until that is settled.

        Returns whether it could be decided.
        """
        with self.random_outputs.separate_test(self.oracle):
            undecided = self.check(expected, actual)
            while self.random_outputs.is_suspicious:
                self.draw_again(mode)
        return not undecided

    def draw_again(self, mode: CallMode = "plain") -> None:
        """A checked call on the same inputs, with other random numbers."""
        oracle = self.oracle
        oracle.set_inputs(oracle.runner.samples[:1], seed=oracle.next_sample(DEFAULT_INPUTS).seed)
        expected = oracle.runner.call(self.context.workers.reference)
        self.check(expected, self.call_candidate(mode))

    def check(self, expected: CallResult, actual: CallResult, *, first: int = 0) -> set[Probe]:
        """Raises the candidate's fault, or returns the probes of the calls that could not be decided."""
        calls = range(first, len(self.oracle.runner.samples))
        for call in calls if self.custom.scope != "values" else ():
            self.check_form(expected.outputs[call], actual.outputs[call], call)
        self.check_side_effects(expected, actual)
        undecided = [call for call in calls if self._check_call(expected, actual, call)]
        return set(map(self._probe, undecided))

    def check_form(self, expected: Outputs, actual: Outputs, call: int = 0) -> None:
        expected, actual = returned(expected), returned(actual)
        if actual.keys() != expected.keys():
            raise self.refusal(f"It returns {_names(actual)}, expected {_names(expected)}.", call)
        for name, want in expected.items():
            got = actual[name]
            if (got.shape, got.dtype) != (want.shape, want.dtype):
                raise self.refusal(f"{name} is {Layout.of(got)}, expected {Layout.of(want)}.", call, name)

    def check_side_effects(self, expected: CallResult, actual: CallResult) -> None:
        runner = self.oracle.runner
        runner.updated |= expected.changed_inputs
        writable = runner.updated | runner.source.buffers
        if (actual.overrun_inputs & writable) - expected.overrun_inputs:
            reason = "It writes past the end of an output that was passed to it, or between its elements."
            raise WorkerFault(Status.MEMORY_FAULT, reason)
        if changed := actual.changed_inputs - writable:
            raise self.refusal(
                f"It writes to input {min(changed)} or just past it, which the reference leaves alone."
            )
        if aliases := actual.aliases - expected.aliases:
            name = min(aliases)
            raise self.refusal(
                f"{name} is a view of an input, where the reference returns new memory.", output=name
            )

    def check_upstream(self, expected: Outputs, actual: Outputs, call: int = 0) -> CheckResult:
        """What the upstream benchmark says of a call. None of them looks at the inputs afterwards."""
        if self.custom.scope != "values":
            try:
                self.check_form(expected, actual, call)
            except WorkerFault as fault:
                return CheckResult(str(fault))

        def arguments() -> Any:
            tree_spec, tensors = self.oracle.runner.inputs(call)
            return pytree.unflatten(tree_spec, copies(tensors))

        result = self.context.upstream.check(
            CheckedCall(self.oracle.workload, arguments, returned(expected), returned(actual))
        )
        figures = self.record.figures
        figures |= {name: max(value, figures.get(name, value)) for name, value in result.figures.items()}
        return result

    def refusal(self, reason: str, call: int = 0, output: str = "") -> WorkerFault:
        number = self.record.calls_checked + 1
        found = Evidence(kind="wrong", probe=self._probe(call).id, call=number, output=output, pattern=reason)
        return WorkerFault(Status.WRONG_ANSWER, reason, evidence=found)

    def mismatch(self, found: Mismatch, shape: Sequence[int], probe: Probe) -> WorkerFault:
        number = self.record.calls_checked
        explained = evidence.explain(found.comparison, shape, output=found.output, probe=probe, call=number)
        reason = evidence.summarise(explained, probe.description + self.circumstance)
        hint = " `--allow overflow` accepts this with a warning." * (explained.kind == "fragile")
        return WorkerFault(Status.WRONG_ANSWER, reason.strip() + hint, evidence=explained)

    def _check_sample(self, probe: Probe, mode: CallMode) -> tuple[str, CallResult | None]:
        if probe.makes_ties and self.random_outputs.differ and self.oracle.facts.traits.selects:
            return "a sampler may break ties in any way", None
        expected = self.oracle.answer(self.oracle.next_sample(probe))
        if isinstance(expected, str):
            return expected, None
        actual = self.call_candidate(mode)
        return "" if self.check_alone(
            expected, actual, mode
        ) else "the reference's own error is too large to tell", actual

    def _check_singly(self, singles: Sequence[Probe], mode: CallMode) -> tuple[str, CallResult | None]:
        results = [self._check_sample(each, mode) for each in singles]
        return min(reason for reason, _ in results), results[-1][1]

    @property
    def _is_first_workload(self) -> bool:
        return self.oracle.workload.id == self.context.workloads[0].id

    def _single_probes(self, probe: Probe) -> list[Probe]:
        singles, workload = self.oracle.single_probes(probe), self.oracle.workload
        most = _MOST_SINGLES if self._is_first_workload else _MOST_LATER_SINGLES
        if not self._is_first_workload and self.oracle.tensor_bytes > _LARGE_BYTES:
            most = 1
        random.Random(self.context.seed("singles", workload.id, probe.id)).shuffle(singles)
        chosen = sorted(singles[:most], key=lambda each: each.only or 0)
        draws = _SPREAD_DRAWS if self._is_first_workload else 1
        return chosen and [*chosen, *spread_over(probe, len(singles)) * draws]

    def _probe(self, call: int) -> Probe:
        return self.oracle.runner.samples[call].probe

    def _check_call(self, expected: CallResult, actual: CallResult, call: int) -> bool:
        """Returns whether the call could not be decided."""
        self.record.calls_checked += 1
        want, got, runner = expected.outputs[call], actual.outputs[call], self.oracle.runner
        updated = {at for at in runner.updated if updated_name(at) in want}
        # The reference had not changed these before, so the candidate's were not kept.
        if unkept := {at for at in updated if updated_name(at) not in got}:
            got = with_inputs(got, runner.inputs(call)[1], unkept)
            updated -= unkept & actual.changed_inputs
        if not self.custom.covers(returned(want)):
            names = [*returned(want), *map(updated_name, sorted(updated))]
            return self._check_values(_only(want, names), _only(got, names), call)
        # A problem's own checker sees only the result. An input that is returned is just a place for that.
        names = list(map(updated_name, sorted(updated - expected.returned_inputs)))
        is_undecided = self._compare(_only(want, names), _only(got, names), call)
        return self._check_values(returned(want), returned(got), call) or is_undecided

    def _check_values(self, expected: Outputs, actual: Outputs, call: int) -> bool:
        custom, probe = self.custom, self._probe(call)
        if not custom.covers(expected):
            return self._compare(expected, actual, call)
        upstream = functools.partial(self.check_upstream, expected, call=call)

        def is_accepted() -> bool:
            other = functools.partial(self.oracle.reruns(call).on_other_sample, 0)
            return custom.accepts(upstream, probe, expected, actual, other)

        # The comparison would only fail again, or be slow to pass.
        asked_first = custom.has_overruled or (self.context.findings.needed_arithmetic and not self.meter)
        if asked_first and is_accepted():
            return False
        try:
            alike = in_one_type(expected, actual, list(self.oracle.tolerances.input_types))
            self.check_form(*alike, call)
            return self._compare(*alike, call) and not is_accepted()
        except WorkerFault as fault:
            if not asked_first and is_accepted():
                return False
            if custom.asks_too_much(upstream, probe, expected, fault):
                return True
            raise

    def _compare(self, expected: Outputs, actual: Outputs, call: int) -> bool:
        oracle, sample = self.oracle, self.oracle.runner.samples[call]
        explains = self.explains or self.custom.scope != "none"  # a custom checker needs the evidence
        if self.random_outputs.differ:
            with suppress(SkipCase):
                return self._compare_distributions(actual, call)
            return True
        allowance = None if explains or oracle.facts.traits.selects else oracle.cache.allowances.get(sample)
        if allowance and (count := allowance.certain_mismatches(expected, actual)):
            name, inputs = allowance.output, sample.probe.description + self.circumstance
            reason = evidence.briefly(name, expected[name], actual[name], count, inputs)
            raise WorkerFault(Status.WRONG_ANSWER, reason)
        found = oracle.compare_with_admission(expected, actual, call, self.meter)
        if not isinstance(found, Mismatch):
            return found is Decision.UNDECIDED
        if oracle.skip_reason(sample, expected):
            return True
        if oracle.facts.is_random and not oracle.facts.has_state:
            with suppress(SkipCase):
                return self._compare_distributions(actual, call)
        if explains or "overflow" in self.context.spec.options.allow:
            return self._refuse_unless_allowed(found, expected[found.output].shape, sample.probe)
        if found.allowance and not (allowance and allowance.is_final):
            oracle.cache.allowances[sample] = found.allowance
        raise self.mismatch(found, expected[found.output].shape, sample.probe)

    def _refuse_unless_allowed(self, found: Mismatch, shape: Sequence[int], probe: Probe) -> bool:
        fault, allowed = self.mismatch(found, shape, probe), self.context.spec.options.allow
        if not (fault.evidence and fault.evidence.kind == "fragile" and "overflow" in allowed):
            raise fault
        self.context.findings.warn("overflows", evidence.summarise(fault.evidence, probe.description))
        return True

    def _compare_distributions(self, actual: Outputs, call: int) -> bool:
        if deviation := self.random_outputs.add(self.oracle, actual, call):
            (name, what), inputs = deviation, self._probe(call).description + self.circumstance
            reason = f"On {inputs}, {name} does not have the reference's distribution: {what}."
            raise self.refusal(reason, call, name)
        return False


def _only(outputs: Outputs, names: Sequence[str]) -> Outputs:
    return {name: outputs[name] for name in names}


def _names(outputs: Outputs) -> str:
    names = [name[:60] for name in outputs]
    return ", ".join(names[:6] + ["..."] * (len(names) > 6)) or "no tensor"
