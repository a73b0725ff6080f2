"""The reference's side of one workload: it chooses inputs, and says what is right on them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch

from assay.checks import checker, comparison
from assay.checks.accuracy import AccuracyMeter
from assay.checks.compared import Decision, Mismatch, UsualErrors
from assay.checks.drawing.inputs import InputSample, InputSource
from assay.checks.drawing.random_calls import ShapeSource
from assay.checks.probes import DEFAULT_INPUTS, PACKED, SIGNED, Probe
from assay.checks.reruns import Outputs, Reruns
from assay.checks.tolerance import Tolerances
from assay.formats.program import Size
from assay.judging.options import Procedure
from assay.judging.protocol.worker import ModelInit
from assay.judging.referee.call_runner import BufferPlan, CallResult, CallRunner
from assay.judging.referee.context import EvalContext
from assay.judging.referee.errors import FatalProbe, WorkerFault, is_fatal
from assay.judging.referee.findings import WorkloadRecord
from assay.judging.referee.reference.arithmetic import ProblemArithmetic
from assay.judging.referee.reference.cache import ProblemFacts, ReferenceCache
from assay.judging.referee.reference.reruns import CallReruns, RefereeModels
from assay.memory.layout import Layout
from assay.memory.oversize import RefusingOversize, check_fits
from assay.problem import Workload
from assay.verdict import Status

_TEMPORARY_COPIES = 2  # one in each worker
_COSTLY_CALL_NS, _COSTLY_BYTES = 50e6, 1 << 30


@dataclass
class SampleSequence:
    """With the secret and the workload, this decides the seed of the next sample."""

    count: int = 0
    salt: str = ""
    is_private: bool = False
    """No other candidate will see these samples, so their answers are not worth keeping."""


@dataclass(frozen=True)
class Oracle:
    context: EvalContext
    workload: Workload
    runner: CallRunner
    tolerances: Tolerances
    models: RefereeModels
    sequence: SampleSequence
    facts: ProblemFacts
    gradients: Sequence[Layout]
    arithmetic: ProblemArithmetic = field(default_factory=ProblemArithmetic)
    usual_errors: dict[Probe, UsualErrors] = field(default_factory=dict)

    @classmethod
    def open(
        cls,
        context: EvalContext,
        workload: Workload,
        gradients: Sequence[Layout] = (),
        *,
        buffers: BufferPlan = "rounds",
        reserves_memory: bool = True,
        shapes: ShapeSource | None = None,
    ) -> "Oracle":
        """`gradients` are the layouts of the float outputs, for a workload that goes backward too."""
        spec, program, target = context.spec, context.program, context.target

        def arguments(seed: int) -> Sequence[object]:
            drawn = program.draw_inputs(workload, seed)
            upstream = [torch.empty(layout.shape).uniform_(-1, 1) for layout in gradients]
            return [*drawn, upstream] if gradients else drawn

        memory_bytes = target.memory_bytes()[1]
        with RefusingOversize(memory_bytes):
            program.prepare(workload)
            source = InputSource(
                arguments,
                target.device,
                program.cast,
                probing=spec.is_strict,
                ranges=program.ranges(workload),
                shapes=shapes,
                is_stored=workload.stored,
            )
        input_bytes = sum(source.placement.record.storage_bytes)
        check_fits(input_bytes, memory_bytes, "The inputs")
        if reserves_memory:
            context.reserve_memory(2 * input_bytes)
        buffers = buffers if spec.is_strict else "padded"
        runner = CallRunner(target, source, backward=workload.backward, buffers=buffers)
        context.runners.add(runner)
        types, options = [layout.element for layout in source.layouts], spec.options
        tolerances = Tolerances(
            types, [each for each in options.allow if each != "overflow"], options.rtol, options.atol
        )
        models = RefereeModels(context, context.model_init(workload), backward=workload.backward)
        return cls(context, workload, runner, tolerances, models, SampleSequence(), ProblemFacts(), gradients)

    def reopened(self) -> "Oracle":
        """With buffers again, if it has released its own."""
        if self.runner in self.context.runners:
            return self
        self.reserve_memory()
        other = self.open(
            self.context, self.workload, self.gradients, buffers="single", reserves_memory=False
        )
        other.runner.updated |= self.runner.updated
        return replace(self, runner=other.runner)

    def reserve_memory(self, other_bytes: int = 0) -> None:
        """It may wait for co-tenants. No worker's last outputs may be used afterwards."""
        weight_bytes = self.context.workers.reference.await_model().weight_bytes
        temporary_bytes = max(0, self.facts.peak_bytes - sum(each.span_bytes for each in self.facts.outputs))
        other_bytes += _TEMPORARY_COPIES * temporary_bytes
        self.context.reserve_memory(self.tensor_bytes + weight_bytes, other_bytes)

    def with_model(self, init: ModelInit) -> "Oracle":
        self.models.release()
        models = RefereeModels(self.context, init, backward=self.workload.backward)
        return replace(self, models=models, usual_errors={})

    def with_sizes(self, sizes: Mapping[str, Size], buffers: BufferPlan = "rounds") -> "Oracle":
        """For the same instances of the model."""
        other = self.open(self.context, resized(self.workload, sizes), buffers=buffers, reserves_memory=False)
        return self._sharing_models(other)

    def with_shapes(self, shapes: ShapeSource) -> "Oracle":
        """For a problem whose shapes change from draw to draw."""
        other = self.open(self.context, self.workload, buffers="single", reserves_memory=False, shapes=shapes)
        return self._sharing_models(other)

    def _sharing_models(self, other: "Oracle") -> "Oracle":
        facts = ProblemFacts(is_random=self.facts.is_random, traits=self.facts.traits)
        other.runner.updated |= self.runner.updated
        sequence = replace(self.sequence, count=0)
        return replace(other, models=self.models, sequence=sequence, facts=facts, arithmetic=self.arithmetic)

    @property
    def can_probe(self) -> bool:
        return self.runner.source.takes(SIGNED)

    def takes(self, probe: Probe) -> bool:
        return self.runner.source.takes(probe) and (probe is not PACKED or self.facts.traits.selects)

    @property
    def admitted_tolerances(self) -> Tolerances:
        """With what the problem's stated tolerance is known to admit."""
        return replace(self.tolerances, allowed=[*self.tolerances.allowed, *self.arithmetic.in_force])

    @property
    def tensor_bytes(self) -> int:
        """Of one call's inputs and outputs."""
        return self.runner.input_bytes + sum(layout.span_bytes for layout in self.facts.outputs)

    @property
    def has_slow_candidate(self) -> bool:
        return self.runner.least_wall_ns.get("candidate", 0) >= _COSTLY_CALL_NS

    @property
    def has_costly_calls(self) -> bool:
        """Then the steps make fewer."""
        return self.has_slow_candidate or self.tensor_bytes >= _COSTLY_BYTES

    @property
    def cache(self) -> ReferenceCache:
        return ReferenceCache() if self.sequence.is_private or self.facts.has_state else self.context.cache

    def new_record(self) -> WorkloadRecord:
        return WorkloadRecord(self.workload.id, tuple(map(str, self.runner.source.layouts)))

    def salt_with_candidate(self) -> None:
        """From here on no other candidate gets the same samples, even with the same seed."""
        self.sequence.salt, self.sequence.is_private = self.context.candidate_hash, True

    def next_sample(self, probe: Probe) -> InputSample:
        sequence = self.sequence
        sequence.count += 1
        return InputSample(probe, self.context.seed("input", self.workload.id, sequence.count, sequence.salt))

    def skip_sample(self) -> None:
        """For a call that is left out, so that a replay that makes it draws the same later samples."""
        self.sequence.count += 1

    def set_inputs(
        self, samples: Sequence[InputSample], *, seed: int | None = None, moves: bool = True
    ) -> None:
        self.context.sharing.checkpoint()
        derived = [self.context.seed("call", each.seed) for each in samples] if self.facts.is_random else []
        self.runner.set_inputs(samples, derived if seed is None else [seed], moves=moves)

    def expected(self, sample: InputSample) -> CallResult:
        """Sets the inputs, and returns the reference's result, which an earlier candidate may have left."""

        def call() -> CallResult:
            self.context.workers.reference.use_model(self.models.init)
            return self.runner.call(self.context.workers.reference)

        self.set_inputs([sample])
        return self.cache.answer(sample, call)

    def answer(self, sample: InputSample) -> CallResult | str:
        """As `expected`, or why the sample is no fair test. That is decided from the reference alone."""
        probe = sample.probe
        # It is remembered for later verdicts, where it must not hide the same values at other sizes.
        key = f"{probe.id} {self.workload.constants} {bool(self.models.init.moves)}"
        if key in self.context.retry.fatal_probes:
            return "the reference does not survive these inputs"
        try:
            expected = self.expected(sample)
        except Exception as error:
            lacks_memory = isinstance(error, WorkerFault) and error.status is Status.OUT_OF_MEMORY
            if probe is DEFAULT_INPUTS or lacks_memory or isinstance(error, torch.OutOfMemoryError):
                raise
            if is_fatal(error) or self.context.target.lasting_fault():
                raise FatalProbe(key) from error
            return "the problem refuses these inputs"
        declared = self.context.program.output_shapes(self.workload) if self.workload.constants else {}
        if any(each.shape != declared.get(name, each.shape) for name, each in expected.outputs[0].items()):
            return "the reference's outputs do not have their declared shapes"
        return self.skip_reason(sample, expected.outputs[0]) or expected

    def skip_reason(self, sample: InputSample, expected: Outputs) -> str:
        known, outputs = self.cache.skip_reasons, list(expected.values())
        if sample.probe is not DEFAULT_INPUTS and sample not in known:
            largest = comparison.largest_magnitude(outputs)
            if not (self.facts.non_finite or math.isfinite(largest)):
                known[sample] = "the reference gives NaN or infinity"
            else:
                known[sample] = "the reference gives only zeros" if largest == 0 else ""
        return known.get(sample, "")

    def compare(
        self, expected: Outputs, actual: Outputs, call: int = 0, meter: AccuracyMeter | None = None
    ) -> Decision | Mismatch:
        reruns, probe = None if self.facts.has_state else self.reruns(call), self.runner.samples[call].probe
        tolerances, traits = self.admitted_tolerances, self.facts.traits
        is_plain = not (tolerances.allowed or traits.selects or tolerances.rtol is not None)
        # An audit caches its reruns, and no mutant's fate may depend on those before it.
        recurs = probe in (DEFAULT_INPUTS, SIGNED) and self.context.spec.procedure is Procedure.VERDICT
        usual = self.usual_errors.setdefault(probe, UsualErrors()) if is_plain and recurs else None
        return checker.check(expected, actual, probe, tolerances, reruns, traits, meter, usual)

    def compare_with_admission(
        self, expected: Outputs, actual: Outputs, call: int, meter: AccuracyMeter | None
    ) -> Decision | Mismatch:
        """Most right candidates never need what a stated tolerance admits, so that is asked late."""
        findings = self.context.findings
        if findings.needed_arithmetic and self._may_admit_more():
            if self.has_costly_calls or self.facts.call_s * 1e9 >= _COSTLY_CALL_NS:
                self.arithmetic.inherited = findings.needed_arithmetic
            else:
                self._admits_more(call)
        found = self.compare(expected, actual, call, meter)
        if isinstance(found, Mismatch) and self._may_admit_more() and self._admits_more(call):
            findings.needed_arithmetic = self.arithmetic.in_force
            return self.compare(expected, actual, call)
        return found

    def _may_admit_more(self) -> bool:
        is_open = self.arithmetic.admitted is None and self.tolerances.rtol is None
        return is_open and not self.facts.has_state and self.context.upstream.states_tolerance(self.workload)

    def _admits_more(self, call: int) -> bool:
        return self.arithmetic.admit(self.own_reruns(call), self.context.upstream, self.workload)

    def single_probes(self, probe: Probe) -> list[Probe]:
        """What takes the place of a probe that scales several inputs which multiply each other."""
        singles = self.runner.source.singly(probe) if probe.magnitude != 1 and probe.only is None else []
        if singles[1:] and not self.runner.samples:
            self.set_inputs([self.next_sample(DEFAULT_INPUTS)])
        return singles if singles[1:] and self.arithmetic.multiplies_inputs(self.own_reruns(0)) else []

    def reruns(self, call: int) -> Reruns:
        return self.cache.reruns(self.runner.samples[call], self.own_reruns(call))

    def own_reruns(self, call: int) -> CallReruns:
        """They are never cached."""
        return CallReruns(self.models, self.runner, call)

    def release(self) -> None:
        self.runner.release()
        self.context.runners.discard(self.runner)


def resized(workload: Workload, sizes: Mapping[str, Size]) -> Workload:
    constants = {**workload.constants, **{name: repr(size) for name, size in sizes.items()}}
    return workload.model_copy(update={"id": describe_sizes(sizes), "constants": constants})


def describe_sizes(sizes: Mapping[str, Size]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())
