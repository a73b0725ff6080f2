"""Reaches a verdict on a case. This process runs no user code and starts no CUDA context."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from assay.building.builder import Builder
from assay.building.cache import is_writable
from assay.building.request import BuildReport
from assay.errors import MachineError
from assay.judging.attempt import Attempt, Case, Result
from assay.judging.build_desk import BuildDesk
from assay.judging.orders import Outcome
from assay.judging.sanitizing import sanitize
from assay.targets import gpus
from assay.targets.lease import Lease
from assay.verdict import Check, Note, Status

_MOST_ATTEMPTS = 20
_WORTH_SANITIZING = (Status.ACCEPTED, Status.WRONG_ANSWER, Status.MEMORY_FAULT)


@dataclass(frozen=True)
class Ruling:
    result: Result
    builds: list[BuildReport]
    build_seconds: float
    warnings: list[Note]


@functools.cache
def builder_for(cache_dir: Path, architecture: str | None) -> Builder:
    return Builder(cache_dir, cuda_arch=architecture)


def rule_on(case: Case, progress: Callable[[str], None], *, obstacle: str = "") -> Ruling:
    """With an `obstacle`, the candidate is only built, and that is the reason why it cannot be judged."""
    builder = builder_for(case.cache_dir, case.gpu.architecture if case.gpu else None)
    coordinator = _Coordinator(case, BuildDesk(builder, progress), progress)
    try:
        result = coordinator.only_build(obstacle) if obstacle else coordinator.judge()
    except MachineError as error:
        result = Result(Outcome(status=Status.UNJUDGEABLE, reason=str(error)), (), "")
    finally:
        coordinator.lease.release()
    if is_writable(case.cache_dir):
        notes = [Note(id="slow-builds", message=" ".join(builder.warnings))] if builder.warnings else []
    else:
        message = (
            f"{case.cache_dir} cannot be written, so builds last only until Assay exits. Set ASSAY_CACHE_DIR."
        )
        notes = [Note(id="cache-unwritable", message=message)]
    return Ruling(result, coordinator.desk.reports, coordinator.desk.seconds, coordinator.warnings + notes)


class _Coordinator:
    def __init__(self, case: Case, desk: BuildDesk, progress: Callable[[str], None]) -> None:
        self.desk = desk
        self.lease = Lease(case.gpu.uuid if case.gpu else "cpu")
        self.warnings: list[Note] = []
        self._case = case
        self._progress = progress

    def only_build(self, obstacle: str) -> Result:
        failure = self._attempt(self._case).build_ahead()
        if failure and failure.status is Status.COMPILE_ERROR and not self._missing_tool():
            return Result(failure, (), "")
        built = " Its extensions were built." if self.desk.built_cuda else ""
        return Result(Outcome(status=Status.UNJUDGEABLE, reason=obstacle + built), (), "")

    def judge(self) -> Result:
        if self._case.gpu:
            self._take_gpu(self._case.gpu)
        result = self._settle(self._case)
        if result.outcome.suspect:
            result = self._investigate(result)
        outcome = self._with_machine_in_mind(result.outcome)
        if self._case.options.sanitize and outcome.status in _WORTH_SANITIZING:
            outcome = self._sanitized(outcome)
        return replace(result, outcome=outcome)

    def _attempt(self, case: Case) -> Attempt:
        return Attempt(case, self.desk, self.lease, self._progress)

    def _take_gpu(self, gpu: gpus.Gpu) -> None:
        if not self.lease.acquire(wait=False):
            self._attempt(self._case).build_ahead()
            self._progress("Waiting for the GPU")
            self.lease.acquire(wait=True)
        if others := gpus.process_count(gpu.uuid):
            message = f"Other processes hold the GPU ({others}). Their kernels would add to the times."
            self.warnings.append(Note(id="gpu-shared", message=message))

    def _settle(self, case: Case) -> Result:
        """Starts again where an attempt has learnt something that the next one can avoid."""
        for _ in range(_MOST_ATTEMPTS):
            result = self._attempt(case).run()
            if result.outcome.fatal_probe:
                case = replace(case, fatal_probes=(*case.fatal_probes, result.outcome.fatal_probe))
            elif result.outcome.gpu_is_shared and not case.gpu_is_shared:
                case = replace(case, gpu_is_shared=True)
            else:
                break
        return result

    def _investigate(self, first: Result) -> Result:
        """A candidate must not escape a verdict by starving or upsetting the processes that judge it."""
        self._progress("Checking whether the problem runs without the candidate")
        if self._settle(replace(self._case, candidate=None)).outcome.status is not Status.ACCEPTED:
            return first
        second = self._settle(self._case)
        if not second.outcome.suspect:
            return second
        starved = second.outcome.suspect == "out_of_memory"
        status = Status.OUT_OF_MEMORY if starved else Status.RUNTIME_ERROR
        reason = f"The problem runs by itself, but not beside this candidate. {second.outcome.reason}"
        return replace(second, outcome=second.outcome.model_copy(update={"status": status, "reason": reason}))

    def _sanitized(self, outcome: Outcome) -> Outcome:
        if self._case.gpu is None:
            self.warnings.append(Note(id="not-sanitized", message="compute-sanitizer needs the cuda target."))
            return outcome
        self._progress("Running compute-sanitizer")
        reports = sanitize(self._case, self.desk.builder, list(self.desk.fulfilled))
        faults = [f"{report.tool}: {fault}" for report in reports for fault in report.faults]
        if (silent := [report for report in reports if not report.ran]) and not faults:
            message = f"{', '.join(report.tool for report in silent)} did not finish: {silent[0].log}"
            self.warnings.append(Note(id="not-sanitized", message=message))
        checks = [
            Check(id=report.tool, result="failed" if report.faults else "passed" if report.ran else "skipped")
            for report in reports
        ]
        first, *others = outcome.workloads
        changes: dict[str, object] = {
            "workloads": (first.model_copy(update={"checks": (*first.checks, *checks)}), *others)
        }
        if faults:
            changes |= {
                "status": Status.MEMORY_FAULT,
                "reason": faults[0].splitlines()[0],
                "detail": "\n".join(faults),
            }
        return outcome.model_copy(update=changes)

    def _with_machine_in_mind(self, outcome: Outcome) -> Outcome:
        """What the machine lacks is not held against the candidate."""
        lacks_gpu = self._case.gpu is None and not gpus.visible_gpus()
        if outcome.status is Status.ACCEPTED:
            if any(not report.loadable for report in self.desk.reports):
                message = "A build failed or could not be loaded, and the candidate went on without it."
                self.warnings.append(Note(id="build-not-used", message=message))
            return outcome
        if outcome.status is Status.UNJUDGEABLE:
            return outcome
        if missing := self._missing_tool():
            reason = missing
        elif lacks_gpu and self.desk.built_cuda and outcome.status is not Status.COMPILE_ERROR:
            reason = "The candidate's CUDA code compiles, but this machine has no NVIDIA GPU to run it on."
        elif lacks_gpu and outcome.wanted_gpu:
            reason = f"The candidate needs an NVIDIA GPU, and this machine has none. {outcome.reason}"
        else:
            return outcome
        unknown = {"evidence": None, "passes_source_rules": None, "detail": ""}
        return outcome.model_copy(update={"status": Status.UNJUDGEABLE, "reason": reason, **unknown})

    def _missing_tool(self) -> str:
        return next((report.log for report in self.desk.reports if report.status == "unavailable"), "")
