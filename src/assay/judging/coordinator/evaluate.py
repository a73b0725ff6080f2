"""From a job to its verdict, on a given executor."""

import time
from dataclasses import replace

from assay.building.cache import is_writable
from assay.context import RunContext
from assay.formats import FORMATS, sealed
from assay.formats.reading import Unjudgeable
from assay.judging.coordinator import aarch64
from assay.judging.coordinator.attempt import Evaluation, RefereeConnection
from assay.judging.coordinator.bisect_hint import bisect_command
from assay.judging.coordinator.build_service import (
    BUILD_TIMEOUT_S,
    BuildService,
    DryRunLink,
    Prebuilt,
    builder_for,
)
from assay.judging.coordinator.compute_sanitizer import with_sanitizer_findings
from assay.judging.coordinator.devices import Devices
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.prebuild import load_without_device
from assay.judging.coordinator.retry import RetryPolicy
from assay.judging.coordinator.verdicts import to_verdict
from assay.judging.fork_server import fork_server
from assay.judging.job import Job
from assay.judging.language_trials import trial_jobs
from assay.judging.options import DEFAULT_TIMEOUT_S
from assay.judging.protocol.referee import AttemptSpec, Finished
from assay.judging.protocol.worker import MAX_DETAIL, LanguageFailure
from assay.languages import all_languages
from assay.sandbox import commands
from assay.targets import EMULATED, gpus
from assay.verdict import Status, Verdict

_WORTH_SANITIZING = (Status.ACCEPTED, Status.WRONG_ANSWER, Status.MEMORY_FAULT)
_TRIAL_VALID_S = 600.0

_trials_valid_until: dict[tuple[str, str], float] = {}


def start_servers(context: RunContext) -> None:
    """They import in the background."""
    fork_server(context.cache_dir).start()
    commands.warm_up()


def reach_verdict(
    job: Job,
    executor: Executor,
    devices: Devices,
    context: RunContext,
    prebuilt: Prebuilt | None = None,
    link: DryRunLink | None = None,
) -> Verdict:
    start = time.monotonic()
    evaluation = evaluate(job, executor, devices, context, prebuilt, link)
    target = EMULATED if job.is_c_function else devices.target
    verdict = to_verdict(job, evaluation, target=target, seconds=time.monotonic() - start)
    command = bisect_command(job, verdict, evaluation.made, context.cache_dir, executor.architecture)
    return verdict.model_copy(update={"bisect": command})


def evaluate(
    job: Job,
    executor: Executor,
    devices: Devices,
    context: RunContext,
    prebuilt: Prebuilt | None = None,
    link: DryRunLink | None = None,
) -> Evaluation:
    if job.is_c_function:
        return aarch64.evaluate(job, context)
    unjudgeable = why_unjudgeable(job, devices, executor.architecture)
    if unjudgeable and not unjudgeable.can_build:
        return Evaluation.unjudgeable(unjudgeable.reason)
    spec, builder = job.spec(devices.target), builder_for(context.cache_dir, executor.architecture)
    builds = BuildService(builder, context, prebuilt, link)
    if unjudgeable:
        evaluation = RetryPolicy().run(lambda _: _only_build(spec, builds, unjudgeable.reason))
    else:
        evaluation = _Evaluator(spec, executor, builds).run()
    if devices.warning:
        evaluation = evaluation.warning(devices.warning.id, devices.warning.message)
    if not is_writable(context.cache_dir):
        message = "cannot be written, so builds last only until Assay exits. Set ASSAY_CACHE_DIR."
        evaluation = evaluation.warning("cache-unwritable", f"{context.cache_dir} {message}")
    elif builder.warnings:
        evaluation = evaluation.warning("slow-builds", " ".join(builder.warnings))
    return replace(evaluation, builds=tuple(builds.reports), made=builds.made, build_seconds=builds.seconds)


def why_unjudgeable(job: Job, devices: Devices, architecture: str | None) -> Unjudgeable | None:
    if devices.target == EMULATED:
        return Unjudgeable(f"The {EMULATED} target takes C functions alone.")
    for source in filter(None, (job.candidate, job.baseline)):
        if reason := sealed.mismatch(source, architecture):
            return Unjudgeable(reason)
    found = FORMATS[job.problem.format].why_unjudgeable(job.problem, job.candidate, devices.target)
    return found or (
        Unjudgeable(devices.unsupported_reason, can_build=True) if devices.unsupported_reason else None
    )


def _only_build(spec: AttemptSpec, builds: BuildService, reason: str) -> Evaluation:
    """The candidate cannot run here, but a compiler may still refuse it."""
    failed = load_without_device(spec, builds, spec.options.timeout or DEFAULT_TIMEOUT_S)
    if failed and failed.status == "compile_error" and not builds.missing_tool:
        return Evaluation(Finished(status=Status.COMPILE_ERROR, reason=failed.reason, detail=failed.detail))
    return Evaluation.unjudgeable(reason + " Its extensions were built." * builds.built_cuda)


def _from_first_error(log: str) -> str:
    lines = log.splitlines()
    first = next((number for number, line in enumerate(lines) if "error" in line), 0)
    return "\n".join(lines[first:])[:MAX_DETAIL]


class _Evaluator:
    def __init__(self, spec: AttemptSpec, executor: Executor, builds: BuildService) -> None:
        self._spec = spec
        self._executor = executor
        self._builds = builds
        self._policy = RetryPolicy(executor.recall(spec))

    def run(self) -> Evaluation:
        evaluation = self._attempt(self._spec)
        if evaluation.outcome.suspect:
            evaluation = self._investigate(evaluation)
        self._executor.remember(self._spec, self._policy.state)
        judged = evaluation = self._with_machine_in_mind(evaluation)
        if self._spec.options.sanitize and judged.outcome.status in _WORTH_SANITIZING:
            evaluation = RetryPolicy().run(
                lambda _: with_sanitizer_findings(judged, self._spec, self._executor, self._builds)
            )
        return replace(evaluation, attempts=self._policy.attempts)

    def _attempt(self, spec: AttemptSpec, *, alone: bool = False) -> Evaluation:
        referee = RefereeConnection(spec, self._executor, self._builds.context)
        return self._policy.run(lambda retry: referee.attempt(retry, self._builds), alone=alone)

    def _investigate(self, first: Evaluation) -> Evaluation:
        """A candidate must not escape a verdict by starving or upsetting the processes that judge it."""
        self._builds.context.progress("Checking whether the problem runs without the candidate")
        options = self._spec.options.model_copy(update={"require_own_kernels": None})  # it has none
        control = self._attempt(
            self._spec.model_copy(update={"candidate": None, "options": options}), alone=True
        )
        if control.outcome.status is not Status.ACCEPTED:
            return first.concluding(machine_failed=control.outcome.machine_failed)
        second = self._attempt(self._spec, alone=True)
        if not second.outcome.suspect:
            return second
        status = Status.OUT_OF_MEMORY if second.outcome.suspect == "out_of_memory" else Status.RUNTIME_ERROR
        reason = f"The problem runs by itself, but not beside this candidate. {second.outcome.reason}"
        return second.concluding(status=status, reason=reason)

    def _with_machine_in_mind(self, evaluation: Evaluation) -> Evaluation:
        """What the machine lacks is not held against the candidate."""
        outcome, builds = evaluation.outcome, self._builds
        has_run = outcome.status is Status.ACCEPTED or evaluation.observations.own_kernels is not None
        if has_run and not all(report.loadable for report in builds.reports):
            message = "A build failed or could not be loaded, and the candidate went on without it."
            logs = "\n".join(dict.fromkeys(report.log for report in builds.reports if not report.loadable))
            return evaluation.warning("build-not-used", message).concluding(detail=_from_first_error(logs))
        if outcome.status in (Status.ACCEPTED, Status.UNJUDGEABLE):
            return evaluation
        if outcome.status is Status.TIMEOUT and builds.remaining_s <= 0:
            spent = f"Compiling and autotuning have used up their {BUILD_TIMEOUT_S:.0f} s."
            return evaluation.concluding(reason=f"{outcome.reason} {spent}")
        lacks_gpu = self._executor.gpu is None and not gpus.visible_gpus()
        has_raised = outcome.status in (Status.COMPILE_ERROR, Status.RUNTIME_ERROR)
        if has_raised and builds.missing_tool:
            reason = builds.missing_tool
        elif lacks_gpu and builds.built_cuda and outcome.status is not Status.COMPILE_ERROR:
            reason = "The candidate's CUDA code compiles, but this machine has no NVIDIA GPU to run it on."
        elif lacks_gpu and outcome.wanted_gpu:
            reason = f"The candidate needs an NVIDIA GPU, and this machine has none. {outcome.reason}"
        elif not (has_raised and (reason := self._broken_language(outcome.language_failure))):
            return evaluation
        unjudgeable = Finished(status=Status.UNJUDGEABLE, reason=reason)
        return replace(evaluation, outcome=unjudgeable).observing(passes_source_rules=None)

    def _broken_language(self, claimed: LanguageFailure | None) -> str:
        """The candidate's word only chooses the trials. One of them must then fail with the same error."""
        for name, language in all_languages().items():
            if claimed is None or name not in claimed.languages:
                continue
            for job in trial_jobs(language, self._spec.options.target):
                trial = self._trial(job, language.title)
                if (
                    trial
                    and trial.language_failure
                    and set(trial.language_failure.causes) & set(claimed.causes)
                ):
                    cause = trial.language_failure.causes[-1].rstrip(".")
                    return f"{language.title} does not work on this machine: {cause}. {language.remedy}"
        return ""

    def _trial(self, job: Job, title: str) -> Finished | None:
        """None if it has passed a short while ago."""
        key, context = (job.candidate.text, job.options.target), self._builds.context
        if time.monotonic() < _trials_valid_until.get(key, 0.0):
            return None
        context.progress(f"Checking whether {title} works on this machine")
        referee = RefereeConnection(job.spec(job.options.target), self._executor, context)
        builds = BuildService(self._builds.builder, context)
        outcome = RetryPolicy().run(lambda retry: referee.attempt(retry, builds)).outcome
        if outcome.status is Status.ACCEPTED:
            _trials_valid_until[key] = time.monotonic() + _TRIAL_VALID_S
        return outcome
