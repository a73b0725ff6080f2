"""Says which option would accept a candidate that is only imprecise."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch

from assay.checks.probes import DEFAULT_INPUTS, STRICT_PROBES, Probe
from assay.checks.tolerance import RELATIVE
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.verdict import Arithmetic

_CHOICES: tuple[Arithmetic, ...] = ("tf32", "fp16", "bf16")
# TF32 has the digits of float16, and only such values tell the two apart.
_OUTSIDE_FLOAT16 = ("huge", "tiny", "huge-edges")


@contextmanager
def naming_the_flag(checker: WorkloadChecker) -> Iterator[None]:
    try:
        yield
    except WorkerFault as fault:
        if not (fault.evidence and fault.evidence.kind == "imprecise"):
            raise
        flag = _flag(checker, fault.evidence.probe)
        raise WorkerFault(
            fault.status, f"{fault} `{flag}` accepts such errors.", evidence=fault.evidence
        ) from None


def _flag(checker: WorkloadChecker, failed: str) -> str:
    oracle = checker.oracle
    usable = [each for each in (DEFAULT_INPUTS, *STRICT_PROBES) if oracle.takes(each)]
    extreme = [each for each in usable if each.id in _OUTSIDE_FLOAT16 and not oracle.facts.has_state]
    in_force = oracle.admitted_tolerances.of(torch.float32, DEFAULT_INPUTS).relative
    for allowed in (
        each for each in _CHOICES if RELATIVE[each] > in_force and oracle.tolerances.rtol is None
    ):
        if _passes(checker, allowed, [each for each in usable if each.id == failed]):
            is_half = (
                allowed == "tf32"
                and not _passes(checker, "tf32", extreme)
                and _passes(checker, "fp16", extreme)
            )
            checker.context.findings.accuracy.uses_fp16 |= is_half or allowed == "fp16"
            return f"--allow {'fp16' if is_half else allowed}"
    return "--rtol 0.05"


def _passes(checker: WorkloadChecker, allowed: Arithmetic, probes: Sequence[Probe]) -> bool:
    oracle = checker.oracle
    tolerances = replace(oracle.tolerances, allowed=[*oracle.tolerances.allowed, allowed])
    lenient = replace(checker, oracle=replace(oracle, tolerances=tolerances), record=oracle.new_record())
    try:
        for probe in probes if checker.context.workers.candidate.is_usable else ():
            lenient.check_probe(probe)
    except WorkerFault as fault:
        if fault.role != "candidate":
            raise
        return False
    return checker.context.workers.candidate.is_usable
