"""The coordinator's part in one attempt: starts the processes, serves them, and ends them all."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from assay.formats import FORMATS
from assay.judging import orders, wire
from assay.judging.build_desk import BuildDesk
from assay.judging.orders import Options, Outcome, Recipe, Role
from assay.judging.secret import derive
from assay.judging.server import bytecode_folder, fork_server
from assay.problem import Problem, Source
from assay.sandbox.channel import Channel, ChannelError, wait_for_any
from assay.sandbox.policy import Policy
from assay.sandbox.processes import Process
from assay.sandbox.supervisor import Ending
from assay.targets.gpus import Gpu
from assay.targets.lease import Lease
from assay.verdict import Status

_LAST_WORDS_S = 2.0
_SILENCE_MARGIN_S = 5.0


@dataclass(frozen=True)
class Case:
    problem: Problem
    candidate: Source | None
    """None puts the reference in the candidate's place."""
    options: Options
    secret: str
    gpu: Gpu | None
    cache_dir: Path
    fatal_probes: tuple[str, ...] = ()
    gpu_is_shared: bool = False


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    layers: tuple[str, ...]
    log: str


class Attempt:
    def __init__(self, case: Case, desk: BuildDesk, lease: Lease, progress: Callable[[str], None]) -> None:
        self._case = case
        self._desk = desk
        self._lease = lease
        self._progress = progress
        self._processes: dict[Role | None, Process] = {}
        """The referee's is under None."""
        self._homes: list[Channel] = []
        self._cleanup = ExitStack()
        strict = case.options.rules == "strict"
        self._recipe = Recipe(
            seed=derive(case.secret, "construction") if strict else FORMATS[case.problem.format].home_seed,
            dropout=not strict,
        )

    def run(self) -> Result:
        with self._cleanup:
            self._cleanup.callback(self._end_all)
            roles: list[Role] = ["candidate", "reference"]
            if self._case.options.baseline == "compile":
                roles.append("compiled")
            referee = self._start(roles)
            outcome = self._explained(self._serve(referee))
            self._end_all()
            candidate = self._processes["candidate"]
            return Result(outcome, candidate.layers, candidate.end().log)

    def build_ahead(self) -> Outcome | None:
        """Runs the candidate's file without a device, so that its builds are in the cache."""
        with self._cleanup:
            self._cleanup.callback(self._end_all)
            worker, theirs = self._pair()
            self._spawn_worker("candidate", theirs, gpu=False)
            self._brief_worker("candidate", self._homes[0], build_only=True)
            limit_s = self._case.options.timeout_s or orders.DEFAULT_TIMEOUT_S
            end = time.monotonic() + limit_s - self._desk.seconds
            while time.monotonic() < (deadline := end + self._desk.seconds):
                ready = wait_for_any([worker, *self._homes], deadline)
                if worker in ready:
                    with suppress(ChannelError):
                        return wire.receive(worker, orders.BUILT_AHEAD, deadline=deadline).outcome()
                if ready and (worker in ready or not self._desk.serve(self._homes[0])):
                    break
            return None

    def _pair(self) -> tuple[Channel, Channel]:
        left, right = Channel.pair()
        return self._cleanup.enter_context(closing(left)), self._cleanup.enter_context(closing(right))

    def _start(self, roles: list[Role]) -> Channel:
        case = self._case
        to_workers = []
        for role in roles:
            referees_end, workers_end = self._pair()
            to_workers.append(referees_end)
            self._spawn_worker(role, workers_end, gpu=case.gpu is not None)
        referee, theirs = self._pair()
        descriptors = [channel.fileno() for channel in (theirs, *to_workers)]
        self._processes[None] = fork_server(case.cache_dir).spawn(
            "assay.judging.referee:serve", descriptors, policy=None
        )
        for channel in (theirs, *to_workers):
            channel.close()
        for role, home in zip(roles, self._homes, strict=True):
            self._brief_worker(role, home)
        self._processes[None].wait_until_started()
        inherited = {
            name: value for name, value in os.environ.items() if name != "TMPDIR" and _is_text(name + value)
        }
        job = orders.RefereeJob(
            problem=case.problem,
            options=case.options,
            secret=case.secret,
            recipe=self._recipe,
            groups={role: self._processes[role].group for role in roles},
            environment={**inherited, **self._device_environment()},
            host_heap_bytes=Policy().memory_bytes,
            fatal_probes=case.fatal_probes,
            gpu_is_shared=case.gpu_is_shared,
        )
        wire.send(referee, job)
        return referee

    def _device_environment(self) -> dict[str, str]:
        return {"CUDA_VISIBLE_DEVICES": self._case.gpu.uuid if self._case.gpu else ""}

    def _spawn_worker(self, role: Role, referee: Channel, *, gpu: bool) -> None:
        case = self._case
        home, theirs = self._pair()
        # Each of Inductor's compile workers would import torch again.
        environment = {**self._device_environment(), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        policy = Policy(readable=(str(bytecode_folder(case.cache_dir)),), gpu=gpu, environment=environment)
        with closing(theirs), closing(referee):
            self._processes[role] = fork_server(case.cache_dir).spawn(
                "assay.judging.worker:serve", [theirs.fileno(), referee.fileno()], policy=policy
            )
        self._homes.append(home)

    def _brief_worker(self, role: Role, home: Channel, *, build_only: bool = False) -> None:
        case = self._case
        self._processes[role].wait_until_started()
        job = orders.WorkerJob(
            problem=case.problem,
            candidate=case.candidate if role == "candidate" else None,
            target="cpu" if build_only else case.options.target,
            recipe=self._recipe,
            compiled=role == "compiled",
            build_only=build_only,
        )
        with suppress(ChannelError):  # the referee will notice
            wire.send(home, job)

    def _serve(self, referee: Channel) -> Outcome:
        limit_s = self._case.options.reference_limit_s
        deadline = time.monotonic() + limit_s + _SILENCE_MARGIN_S
        while ready := wait_for_any([referee, *self._homes], deadline):
            built_s = self._desk.seconds
            for home in (channel for channel in ready if channel is not referee):
                if not self._desk.serve(home):
                    self._homes.remove(home)
            deadline += self._desk.seconds - built_s
            if referee in ready:
                if outcome := self._answer(referee):
                    return outcome
                deadline = time.monotonic() + limit_s + _SILENCE_MARGIN_S
        return Outcome(
            status=Status.UNJUDGEABLE,
            reason=f"The problem's code was still running after {limit_s:.3g} s.",
            suspect="disturbance",
        )

    def _answer(self, referee: Channel) -> Outcome | None:
        try:
            report = wire.receive(referee, orders.REPORT)
            if isinstance(report, Outcome):
                return report
            if isinstance(report, orders.Progress):
                if report.text:
                    self._progress(report.text)
                return None
            if isinstance(report, orders.Exclusive):
                self._set_exclusive(report.wanted)
            wire.send(referee, orders.Answer(build_seconds=self._desk.seconds))
        except ChannelError:
            ending = self._processes[None].end(grace_s=_LAST_WORDS_S)
            reason = f"The referee failed while running the problem's code. {_cause_of_death(ending)[1]}"
            return Outcome(status=Status.UNJUDGEABLE, reason=reason, detail=ending.log, suspect="disturbance")
        return None

    def _set_exclusive(self, wanted: bool) -> None:
        self._desk.is_open = not wanted
        if wanted and not self._lease.acquire(wait=False):
            self._progress("Waiting for another verdict's timing")
            self._lease.acquire(wait=True)
            self._progress("Timing")
        elif not wanted and self._case.gpu is None:  # any work on a GPU would show in another's clock
            self._lease.release()

    def _explained(self, outcome: Outcome) -> Outcome:
        if outcome.vanished is None:
            return outcome
        status, cause = _cause_of_death(self._processes[outcome.vanished].end(grace_s=_LAST_WORDS_S))
        reason = outcome.reason.replace(orders.VANISHED, cause)
        if outcome.vanished == "candidate":
            return outcome.model_copy(update={"status": status, "reason": reason})
        suspect = "out_of_memory" if status is Status.OUT_OF_MEMORY else outcome.suspect
        log = self._processes[outcome.vanished].end().log
        return outcome.model_copy(update={"reason": reason, "suspect": suspect, "detail": log})

    def _end_all(self) -> None:
        self._desk.is_open = True
        for process in self._processes.values():
            process.ask_to_end()  # all at once: tearing down a CUDA context takes a while
        for process in self._processes.values():
            process.end()


def _cause_of_death(ending: Ending) -> tuple[Status, str]:
    if ending.exceeded == "memory":
        return Status.OUT_OF_MEMORY, "It used more memory than its limit."
    if ending.exceeded:
        return Status.RULE_VIOLATION, f"It passed its limit on {ending.exceeded}."
    code = ending.exit_code
    if code is None:
        return Status.RULE_VIOLATION, "It closed its connection to the judge."
    if code >= 0:
        return Status.RUNTIME_ERROR, f"The process exited with status {code} before it had answered."
    status = Status.MEMORY_FAULT if -code in (signal.SIGSEGV, signal.SIGBUS) else Status.RUNTIME_ERROR
    return status, f"The process was ended by signal {-code} ({signal.strsignal(-code)})."


def _is_text(value: str) -> bool:
    return value.encode(errors="replace").decode() == value
