"""Reaches a verdict on a case. This process runs no user code and starts no CUDA context."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from assay.building.cache import is_writable
from assay.building.request import BuildReport
from assay.errors import MachineError
from assay.judging.coordinator.attempt import Attempt
from assay.judging.coordinator.build_service import BuildService, CompilerPauser, Prebuilt, builder_for
from assay.judging.coordinator.case import Case, Result
from assay.judging.coordinator.compute_sanitizer import sanitize
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.prebuild import load_without_device
from assay.judging.protocol.orders import DEFAULT_TIMEOUT_S, Lessons, Outcome
from assay.targets import gpus
from assay.targets.lease import SLOTS
from assay.verdict import MACHINE_FAILURE, Check, Note, Status

_MOST_ATTEMPTS = 20
_PAUSES_AFTER_FAILURE_S = (0.2, 1.0)
_WORTH_SANITIZING = (Status.ACCEPTED, Status.WRONG_ANSWER, Status.MEMORY_FAULT)


@dataclass(frozen=True)
class Ruling:
    result: Result
    builds: list[BuildReport]
    build_seconds: float
    warnings: list[Note]
    attempts: int
    made: Prebuilt


def rule_on(
    case: Case,
    progress: Callable[[str], None],
    *,
    obstacle: str = "",
    seat: Executor | None = None,
    prebuilt: Prebuilt | None = None,
) -> Ruling:
    """With an `obstacle`, the candidate is only built, and that is the reason why it cannot be judged."""
    if seat is None:
        with closing(Executor(case.gpu, case.cache_dir)) as own:
            return rule_on(case, progress, obstacle=obstacle, seat=own, prebuilt=prebuilt)
    builder = builder_for(case.cache_dir, case.gpu.architecture if case.gpu else None)
    with closing(CompilerPauser(seat.tick)) as courtesy:
        desk = BuildService(builder, progress, courtesy, prebuilt)
        coordinator = _Coordinator(case, seat, desk, progress)
        result = coordinator.despite_failures(obstacle)
    if is_writable(case.cache_dir):
        notes = [Note(id="slow-builds", message=" ".join(builder.warnings))] if builder.warnings else []
    else:
        message = (
            f"{case.cache_dir} cannot be written, so builds last only until Assay exits. Set ASSAY_CACHE_DIR."
        )
        notes = [Note(id="cache-unwritable", message=message)]
    warnings = coordinator.warnings + notes
    return Ruling(result, desk.reports, desk.seconds, warnings, coordinator.attempts, desk.made)


class _Coordinator:
    def __init__(
        self, case: Case, seat: Executor, desk: BuildService, progress: Callable[[str], None]
    ) -> None:
        self.desk = desk
        self.warnings: list[Note] = []
        self.attempts = 0
        self._case = case
        self._seat = seat
        self._progress = progress
        known = seat.lessons and seat.lessons[0] == (case.problem, case.untrusted_owner)
        self._lessons = seat.lessons[1] if seat.lessons and known else Lessons()

    def despite_failures(self, obstacle: str) -> Result:
        for pause_s in (0.0, *_PAUSES_AFTER_FAILURE_S):
            time.sleep(pause_s)
            try:
                result = self._only_build(obstacle) if obstacle else self._judge()
            except (MachineError, OSError) as error:
                result = Result(Outcome(status=Status.UNJUDGEABLE, reason=str(error), machine_failed=True))
            if not (result.outcome.machine_failed and result.outcome.status is Status.UNJUDGEABLE):
                return result
        self.warnings.append(MACHINE_FAILURE)
        return result

    def _only_build(self, obstacle: str) -> Result:
        failure = load_without_device(
            self._case, self.desk, self._case.options.timeout_s or DEFAULT_TIMEOUT_S
        )
        if failure and failure.status is Status.COMPILE_ERROR and not self._missing_tool():
            return Result(failure)
        built = " Its extensions were built." if self.desk.built_cuda else ""
        return Result(Outcome(status=Status.UNJUDGEABLE, reason=obstacle + built))

    def _judge(self) -> Result:
        result = self._settle(self._case)
        if result.outcome.suspect:
            result = self._investigate(result)
        outcome = self._with_machine_in_mind(result.outcome)
        if self._case.options.sanitize and outcome.status in _WORTH_SANITIZING:
            outcome = self._sanitized(outcome)
        return replace(result, outcome=outcome)

    def _settle(self, case: Case, *, alone: bool = False) -> Result:
        """Starts again where an attempt has learnt something that the next one can avoid."""
        for _ in range(_MOST_ATTEMPTS):
            lessons = self._lessons.model_copy(update={"slots": SLOTS}) if alone else self._lessons
            self.attempts += 1
            result = Attempt(replace(case, lessons=lessons), self._seat, self.desk, self._progress).run()
            outcome = result.outcome
            if outcome.fatal_probe:
                self._learn(fatal_probes=(*lessons.fatal_probes, outcome.fatal_probe))
            elif outcome.needs_slots:
                self._learn(slots=outcome.needs_slots)
            elif outcome.crowded and not alone:
                alone = True
            elif outcome.gpu_is_shared and not lessons.gpu_is_shared:
                self._learn(gpu_is_shared=True)
            else:
                break
        return result

    def _learn(self, **changes: object) -> None:
        self._lessons = self._lessons.model_copy(update=changes)
        # A stranger's use of the GPU may be over by the next verdict.
        about = self._case.problem, self._case.untrusted_owner
        self._seat.lessons = about, self._lessons.model_copy(update={"gpu_is_shared": False})

    def _investigate(self, first: Result) -> Result:
        """A candidate must not escape a verdict by starving or upsetting the processes that judge it."""
        self._progress("Checking whether the problem runs without the candidate")
        options = self._case.options.model_copy(update={"require_own_kernels": None})  # it has none
        by_itself = self._settle(replace(self._case, candidate=None, options=options), alone=True).outcome
        if by_itself.status is not Status.ACCEPTED:
            same_cause = {"machine_failed": by_itself.machine_failed}
            return replace(first, outcome=first.outcome.model_copy(update=same_cause))
        second = self._settle(self._case, alone=True)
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
        seat = self._seat
        first, *others = outcome.workloads
        try:
            seat.lease.reserve_slots(SLOTS, seat.tick)
            with self.desk.courtesy.active():
                reports = sanitize(self._case, self.desk.builder, list(self.desk.fulfilled), first.id)
        finally:
            seat.lease.leave()
        faults = [f"{report.tool}: {fault}" for report in reports for fault in report.faults]
        if (silent := [report for report in reports if not report.ran]) and not faults:
            message = f"{', '.join(report.tool for report in silent)} did not finish: {silent[0].log}"
            self.warnings.append(Note(id="not-sanitized", message=message))
        checks = [
            Check(id=report.tool, result="failed" if report.faults else "passed" if report.ran else "skipped")
            for report in reports
        ]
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
