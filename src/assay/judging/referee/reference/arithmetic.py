"""What the referee learns about a problem's arithmetic once a candidate's answer has differed."""

from contextlib import nullcontext
from dataclasses import dataclass

from assay.checks.drawing.compounding import MultipliedInputs
from assay.checks.narrow_types import RoundedProducts, rounded
from assay.formats.upstream import CheckedCall, UpstreamRules
from assay.judging.referee.call_runner import returned
from assay.judging.referee.reference.reruns import CallReruns
from assay.problem import Workload
from assay.verdict import Arithmetic

_NARROW: tuple[Arithmetic, ...] = ("tf32", "fp16", "bf16")


@dataclass
class ProblemArithmetic:
    admitted: list[Arithmetic] | None = None
    """The narrow types in which the reference meets the stated tolerance. None until that is asked."""
    _multiplies_inputs: bool | None = None

    def admit(self, reruns: CallReruns, upstream: UpstreamRules, workload: Workload) -> bool:
        """Returns whether there are any."""
        self.admitted = [name for name in _NARROW if _passes_in(name, reruns, upstream, workload)]
        return bool(self.admitted)

    def multiplies_inputs(self, reruns: CallReruns) -> bool:
        if self._multiplies_inputs is None:
            observer = MultipliedInputs()
            reruns.on_default_inputs(observer)
            self._multiplies_inputs = observer.found
        return self._multiplies_inputs


def _passes_in(
    arithmetic: Arithmetic, reruns: CallReruns, upstream: UpstreamRules, workload: Workload
) -> bool:
    arguments, expected = reruns.on_default_inputs(nullcontext())
    if not expected or not any(
        each.is_floating_point() and each.element_size() > 1 for each in expected.values()
    ):
        return False
    narrow = {
        name: rounded(each, arithmetic)
        for name, each in (reruns.on_default_inputs(RoundedProducts(arithmetic))[1] or {}).items()
    }
    if narrow.keys() != expected.keys() or any(
        narrow[name].shape != each.shape for name, each in expected.items()
    ):
        return False
    # No benchmark's own checker knows of inputs that the reference changes.
    sides = (expected, narrow) if upstream.checker_scope == "none" else (returned(expected), returned(narrow))
    return not upstream.check(CheckedCall(workload, lambda: arguments, *sides)).error
