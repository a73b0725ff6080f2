"""The coordinator's part in one attempt: briefs the referee, serves builds, learns how processes ended."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from assay.judging.coordinator.build_service import BuildService
from assay.judging.coordinator.case import Case, Result
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.launching import Launched, device_environment
from assay.judging.protocol import codec, orders
from assay.judging.protocol.orders import Outcome, Role, Screened
from assay.sandbox.channel import ChannelError, wait_for_any
from assay.sandbox.policy import Policy
from assay.sandbox.process_control import ProcessGroup
from assay.sandbox.supervisor import ExitInfo
from assay.verdict import Status

LAST_WORDS_S = 2.0
_SILENCE_MARGIN_S = 5.0
_MESSAGE_S = 30.0  # a stranger's problem may have taken the referee over
_TICK_S = 0.2
_ONE_STREAM = {"CUDA_DEVICE_MAX_CONNECTIONS": "1"}  # all that a referee needs, and its context starts sooner


class Attempt:
    def __init__(
        self, case: Case, seat: Executor, desk: BuildService, progress: Callable[[str], None]
    ) -> None:
        self._case = case
        self._seat = seat
        self._desk = desk
        self._progress = progress
        self._roles: list[Role] = ["candidate", "reference"]
        if case.options.baseline != "eager":
            self._roles.append("baseline")

    def run(self) -> Result:
        outcome = None
        try:
            referee = self._seat.man(self._case.problem, self._roles, self._case.untrusted_owner)
            candidate = self._seat.workers["candidate"]
            self._brief(referee)
            report = self._serve(referee)
            assert isinstance(report, Outcome)
            outcome = self._explained(report)
        finally:
            self._clear(outcome)
        return Result(outcome, candidate.process.layers, candidate.end().log)

    def _clear(self, outcome: Outcome | None) -> None:
        self._desk.is_open = True
        rested, marked = (outcome.rested, outcome.marked) if outcome else (False, False)
        self._seat.clear(self._case.problem, rested=rested, marked=marked)

    def _brief(self, referee: Launched) -> None:
        case = self._case
        newcomers = {role: worker for role, worker in self._seat.workers.items() if worker.line}
        referee.process.wait_until_started()
        inherited = {
            name: value for name, value in os.environ.items() if name != "TMPDIR" and _is_text(name + value)
        }
        descriptors = [each.line.fileno() for each in newcomers.values() if each.line]
        if case.untrusted_owner is not None:
            inherited = {}  # it may hold tokens and keys
            descriptors += [each.process.signal_proxy.fileno() for each in newcomers.values()]
        job = orders.RefereeJob(
            problem=case.problem,
            candidate=case.candidate,
            baseline=case.baseline,
            options=case.options,
            secret=case.secret,
            recipe=case.recipe,
            lessons=case.lessons,
            newcomers={role: worker.process.group for role, worker in newcomers.items()},
            environment={**inherited, **device_environment(case.gpu), **_ONE_STREAM},
            host_heap_bytes=Policy().memory_bytes,
            stays=self._seat.lasting,
        )
        with suppress(ChannelError):  # its end shows when it should answer
            codec.send(referee.home, job, descriptors, deadline=time.monotonic() + _MESSAGE_S)
        for worker in newcomers.values():
            worker.drop_line()

    def _serve(self, referee: Launched) -> Outcome | Screened:
        homes = [self._seat.workers[role].home for role in self._roles]
        limit_s = self._case.options.reference_limit_s
        deadline = time.monotonic() + limit_s + _SILENCE_MARGIN_S
        while time.monotonic() < deadline:
            self._seat.tick()
            ready = wait_for_any([referee.home, *homes], time.monotonic() + _TICK_S)
            built_s = self._desk.seconds
            for home in (channel for channel in ready if channel is not referee.home):
                if not self._desk.serve(home):
                    homes.remove(home)
            deadline += self._desk.seconds - built_s
            if referee.home in ready:
                if outcome := self._answer(referee):
                    return outcome
                deadline = time.monotonic() + limit_s + _SILENCE_MARGIN_S
        ProcessGroup(referee.process.group).signal(signal.SIGUSR1)  # it prints where it is
        return Outcome(
            status=Status.UNJUDGEABLE,
            reason=f"The problem's code was still running after {limit_s:.3g} s.",
            detail=referee.process.end(grace_s=_TICK_S).log,
            suspect="disturbance",
        )

    def _answer(self, referee: Launched) -> Outcome | Screened | None:
        deadline = time.monotonic() + _MESSAGE_S
        try:
            report = codec.receive(referee.home, orders.REPORT, deadline=deadline)
            if isinstance(report, Outcome | Screened):
                return report
            if isinstance(report, orders.Progress):
                if report.text:
                    self._progress(report.text)
                return None
            if isinstance(report, orders.Exclusive):
                self._desk.is_open = not report.wanted
            codec.send(referee.home, orders.Answer(build_seconds=self._desk.seconds), deadline=deadline)
        except ChannelError:
            ending = referee.process.end(grace_s=LAST_WORDS_S)
            return Outcome(
                status=Status.UNJUDGEABLE,
                reason=f"The referee failed while running the problem's code. {cause_of_death(ending)[1]}",
                detail=ending.log,
                suspect="disturbance",
                machine_failed=ending.exit_code == -signal.SIGKILL,
            )
        return None

    def _explained(self, outcome: Outcome) -> Outcome:
        if outcome.vanished is None:
            return outcome
        ending = self._seat.workers[outcome.vanished].process.end(grace_s=LAST_WORDS_S)
        status, cause = cause_of_death(ending)
        killed = ending.exit_code == -signal.SIGKILL  # as the kernel does when the host runs out of memory
        changes: dict[str, object] = {"reason": outcome.reason.replace(orders.VANISHED, cause)}
        if outcome.vanished == "candidate":
            changes |= {"status": status, "crowded": outcome.crowded or (killed and outcome.had_company)}
        else:
            suspect = "out_of_memory" if status is Status.OUT_OF_MEMORY else outcome.suspect
            changes |= {"suspect": suspect, "detail": ending.log, "machine_failed": killed}
        changes["workloads"] = tuple(
            each.model_copy(update={"status": status, "reason": cause})
            if orders.VANISHED in each.reason
            else each
            for each in outcome.workloads
        )
        return outcome.model_copy(update=changes)


def cause_of_death(ending: ExitInfo) -> tuple[Status, str]:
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
