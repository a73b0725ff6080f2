"""What the referee learns about a problem's arithmetic once a candidate's answer has differed."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from assay.checks.drawing.compounding import MultipliedInputs
from assay.checks.narrow_types import RoundedProducts, rounded
from assay.checks.reruns import Outputs, shaped_like
from assay.formats.upstream import CheckedCall, UpstreamRules
from assay.judging.referee.call_runner import returned
from assay.judging.referee.reference.reruns import CallReruns
from assay.problem import Workload
from assay.verdict import Arithmetic

_NARROW: tuple[Arithmetic, ...] = ("tf32", "fp16", "bf16", "fp8")


@dataclass
class ProblemArithmetic:
    admitted: list[Arithmetic] | None = None
    """The narrow types in which the reference meets the stated tolerance. None until that is asked."""
    inherited: Sequence[Arithmetic] = ()
    """An earlier workload's, which stand in until then."""
    _multiplies_inputs: bool | None = None

    @property
    def in_force(self) -> Sequence[Arithmetic]:
        return self.inherited if self.admitted is None else self.admitted

    def admit(self, reruns: CallReruns, upstream: UpstreamRules, workload: Workload) -> bool:
        """Returns whether there are any."""
        self.admitted = list(_admitted(reruns, upstream, workload))
        return bool(self.admitted)

    def multiplies_inputs(self, reruns: CallReruns) -> bool:
        if self._multiplies_inputs is None:
            observer = MultipliedInputs()
            reruns.on_default_inputs(observer)
            self._multiplies_inputs = observer.found
        return self._multiplies_inputs


def _admitted(reruns: CallReruns, upstream: UpstreamRules, workload: Workload) -> Iterator[Arithmetic]:
    arguments, expected = reruns.on_default_inputs(nullcontext())
    are_wide = [each.is_floating_point() and each.element_size() > 1 for each in (expected or {}).values()]
    if not (expected and any(are_wide)):
        return
    # No benchmark's own checker knows of inputs that the reference changes.
    wanted = expected if upstream.checker_scope == "none" else returned(expected)

    def passes(outputs: Outputs) -> bool:
        alike = shaped_like(wanted, outputs)
        return (
            alike is not None
            and not upstream.check(CheckedCall(workload, lambda: arguments, wanted, alike)).error
        )

    # A tolerance that half the answer meets says nothing about precision, and float8 would hide faults.
    allows_fp8 = all(are_wide) and not passes({name: each / 2 for name, each in wanted.items()})
    for arithmetic in _NARROW if allows_fp8 else _NARROW[:-1]:
        outputs = reruns.on_default_inputs(RoundedProducts(arithmetic))[1] or {}
        if passes({name: rounded(each, arithmetic) for name, each in outputs.items()}):
            yield arithmetic
