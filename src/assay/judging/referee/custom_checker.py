"""Where a problem has a checker of its own, that may overrule a mismatch: several answers can be right."""

from collections.abc import Callable

import torch

from assay.checks import comparison
from assay.checks.probes import DEFAULT_INPUTS, Probe
from assay.checks.reruns import Outputs, shaped_like
from assay.checks.tolerance import RELATIVE, Tolerance
from assay.formats.upstream import CheckResult
from assay.judging.referee.errors import WorkerFault

Checker = Callable[[Outputs], CheckResult]


class CustomChecker:
    """For one workload. `scope` says which outputs the checker may decide: none, integers or all values."""

    def __init__(self, scope: str) -> None:
        self.scope = scope
        self.has_overruled = False
        self._discriminates: dict[Probe, bool] = {}

    def covers(self, expected: Outputs) -> bool:
        exact = not any(
            tensor.is_floating_point() and tensor.element_size() > 1 for tensor in expected.values()
        )
        return bool(expected) and (self.scope == "values" or (self.scope == "integers" and exact))

    def accepts(
        self,
        checker: Checker,
        probe: Probe,
        expected: Outputs,
        actual: Outputs,
        other_answer: Callable[[], Outputs | None],
    ) -> bool:
        """It does not count on inputs where it would pass zeros, or the answer to another sample."""
        if checker(actual).error:
            return False
        if probe.least_tolerance and _is_close_in_half_precision(expected, actual):
            return True  # and so is neither of those, which spares three runs of the reference
        if probe not in self._discriminates:
            zeros = {name: torch.zeros_like(tensor) for name, tensor in expected.items()}
            self._discriminates[probe] = bool(checker(zeros).error) and (
                (other := other_answer()) is None or bool(checker(other).error)
            )
        self.has_overruled |= self._discriminates[probe]
        return self._discriminates[probe]

    def asks_too_much(self, checker: Checker, probe: Probe, expected: Outputs, fault: WorkerFault) -> bool:
        """The checker's tolerance was set for the default inputs, and on a probe it may ask too much."""
        if probe is DEFAULT_INPUTS or not self.has_overruled:
            return False
        return bool(fault.evidence and fault.evidence.kind == "imprecise") or bool(checker(expected).error)


def _is_close_in_half_precision(expected: Outputs, actual: Outputs) -> bool:
    rule = Tolerance(RELATIVE["bf16"], 0.0)
    return shaped_like(expected, actual) is not None and all(
        want.dtype is actual[name].dtype and comparison.certainly_close(want, actual[name], rule)
        for name, want in expected.items()
    )


def in_one_type(
    expected: Outputs, actual: Outputs, input_types: list[torch.dtype]
) -> tuple[Outputs, Outputs]:
    """Such checkers ignore types. An answer need be no finer than the inputs, though the reference's is."""
    wanted, given = dict(expected), dict(actual)
    for name in expected.keys() & actual.keys():
        want, got = expected[name], actual[name]
        if want.dtype != got.dtype and want.shape == got.shape:
            narrows = want.is_floating_point() and got.is_floating_point() and got.dtype in input_types
            common = got.dtype if narrows else _common_type(want.dtype, got.dtype)
            wanted[name], given[name] = (want.to(common), got.to(common)) if common else (want, got)
    return wanted, given


def _common_type(wanted: torch.dtype, given: torch.dtype) -> torch.dtype | None:
    try:
        return wanted if torch.can_cast(given, wanted) else None
    except RuntimeError:
        return None
