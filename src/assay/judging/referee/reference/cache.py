"""What the reference has said about one problem, kept for its next candidates with the same seed."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace

from assay.checks.compared import Allowance, OutputTraits
from assay.checks.drawing.inputs import InputSample
from assay.checks.reruns import Observer, Outputs, Reruns
from assay.judging.referee.call_runner import CallResult
from assay.memory.layout import Layout
from assay.roof.work import Work
from assay.verdict import Note


@dataclass(frozen=True)
class ProblemFacts:
    """What validation has found about one workload. The defaults stand in until then."""

    is_random: bool = False
    """The reference draws random numbers, so both sides are seeded alike for each call."""
    has_state: bool = False
    """Its answer depends on earlier calls, so it cannot be run again to measure its error."""
    non_finite: int = 0
    """Elements of its output on the default inputs."""
    outputs: tuple[Layout, ...] = ()
    """Those that it returns."""
    updated_inputs: frozenset[int] = frozenset()
    traits: OutputTraits = field(default_factory=OutputTraits)
    changes_buffers: bool = False
    ignored_label: int | None = None
    """The `ignore_index` of its loss."""
    call_s: float = 0.0
    peak_bytes: int = 0
    """What a call takes of the device's memory while it runs."""
    work: Work | None = None
    has_dropout: bool = False
    is_constant_on_default_inputs: bool = False
    is_constant: bool = False
    samples_used: int = 0
    warnings: Mapping[str, Note] = field(default_factory=dict)


class ReferenceCache:
    """Once it is full it stays as it is: each candidate asks in the same order, so eviction gains nothing."""

    def __init__(self, *, answer_bytes: int = 0, most_bytes_each: int = 0, rerun_bytes: int = 0) -> None:
        self.facts: dict[str, ProblemFacts] = {}
        """By workload."""
        self.skip_reasons: dict[InputSample, str] = {}
        self.allowances: dict[InputSample, Allowance] = {}
        self._answers: dict[InputSample, CallResult] = {}
        self._reruns: dict[Hashable, Outputs | None] = {}
        self._free_for_answers = answer_bytes
        self._free_for_reruns = rerun_bytes
        self._most_bytes_each = most_bytes_each

    def answer(self, sample: InputSample, call: Callable[[], CallResult]) -> CallResult:
        if sample in self._answers:
            return self._answers[sample]
        result = call()
        if 0 < (size := _size(result.outputs[0])) <= min(self._free_for_answers, self._most_bytes_each):
            self._free_for_answers -= size
            copies = {name: tensor.clone() for name, tensor in result.outputs[0].items()}
            self._answers[sample] = replace(result, outputs=[copies])
        return result

    def reruns(self, sample: InputSample, fresh: Reruns) -> Reruns:
        return _CachedReruns(self, sample, fresh) if self._free_for_reruns or self._reruns else fresh

    def rerun(self, key: Hashable, run: Callable[[], Outputs | None]) -> Outputs | None:
        if key in self._reruns:
            return self._reruns[key]
        outputs = run()
        if (size := _size(outputs or {})) <= self._free_for_reruns:
            self._free_for_reruns -= size
            self._reruns[key] = outputs
        return outputs


@dataclass(frozen=True)
class _CachedReruns(Reruns):
    cache: ReferenceCache
    sample: InputSample
    fresh: Reruns

    def in_float64(self) -> Outputs | None:
        return self.cache.rerun((self.sample, "float64"), self.fresh.in_float64)

    def perturbed(self, amount: float, attempt: int) -> Outputs | None:
        return self.cache.rerun((self.sample, amount, attempt), lambda: self.fresh.perturbed(amount, attempt))

    def on_other_sample(self, attempt: int) -> Outputs | None:
        return self.cache.rerun((self.sample, attempt), lambda: self.fresh.on_other_sample(attempt))

    def observed(self, observer: Observer, *, wide: bool = True) -> Outputs | None:
        return self.fresh.observed(observer, wide=wide)

    def under(self, observer: Observer) -> Reruns:
        return self.fresh.under(observer)


def _size(outputs: Outputs) -> int:
    return sum(tensor.nbytes for tensor in outputs.values())
