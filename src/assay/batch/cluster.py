"""Judges jobs on a Ray cluster. Sources and builds travel as messages, and lost work is done again."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from assay.batch.cluster_members import Member, Members, has_gpus
from assay.errors import MachineError
from assay.judging.coordinator.build_service import Prebuilt
from assay.judging.coordinator.prebuild import may_build
from assay.judging.coordinator.verdicts import is_machine_failure, machine_failure_verdict
from assay.judging.job import Job
from assay.judging.scheduler import JobHandle
from assay.verdict import Note, Verdict

_MOST_TRIES = 3
_PATIENCE_S = 60.0
_ASSEMBLY_S = 15.0
_POLL_S = 0.05
_LEAST_APPETITE = 16


@dataclass(eq=False)
class _Task:
    job: Job
    handle: JobHandle
    future: Future[Verdict] = field(default_factory=Future)
    prebuilt: Prebuilt | None = None
    built_on: str | None = None
    """The platform of the node that was asked to build it."""
    failed_on: list[Member] = field(default_factory=list)


class Cluster:
    def __init__(
        self,
        address: str,
        target: str,
        workers: int | None,
        warn: Callable[[Note], None],
        *,
        untrusted_problems: bool = False,
    ) -> None:
        """`untrusted_problems` leaves out the nodes whose sandbox is weak."""
        self._is_ours = not ray.is_initialized()
        if self._is_ours:
            _connect(address)
        self.target = target if target != "auto" else "cuda" if has_gpus() else "cpu"
        self.max_in_flight = _LEAST_APPETITE
        self.device_names: list[str] = []
        self._warn = warn
        self._members = Members(self.target, workers, warn, untrusted_problems=untrusted_problems)
        self._arrivals: queue.SimpleQueue[_Task] = queue.SimpleQueue()
        self._waiting: list[_Task] = []
        self._out: dict[Any, tuple[_Task, Member]] = {}
        self._last_judge: Member | None = None
        self._last_job: Job | None = None
        self._last_served = time.monotonic()
        self._assembled_by = time.monotonic() + _ASSEMBLY_S
        self._failure: MachineError | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._dispatch, name="assay-cluster", daemon=True)
        self._thread.start()

    def submit(self, job: Job, *, handle: JobHandle | None = None) -> Future[Verdict]:
        """A job that a node has cannot be called off, and tells no progress."""
        task = _Task(job, handle or JobHandle())
        self._arrivals.put(task)
        return task.future

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_PATIENCE_S / 10)  # Ray's calls hang when its head is gone
        if self._is_ours:
            ray.shutdown()

    def _dispatch(self) -> None:
        while not self._closed.is_set():
            while not self._arrivals.empty():
                self._waiting.append(self._arrivals.get())
            try:
                if self._failure is None:
                    self._step()
            except Exception as error:  # noqa: BLE001 - no future may be left waiting
                is_ours = isinstance(error, MachineError)
                self._failure = MachineError(str(error) if is_ours else f"The Ray cluster failed: {error}")
            if self._failure:
                for task in [*self._waiting, *(task for task, _ in self._out.values())]:
                    task.future.set_exception(self._failure)
                self._waiting, self._out = [], {}
                self._closed.wait(_POLL_S)
        self._members.dismiss_all()

    def _step(self) -> None:
        self._members.refresh()
        self._check_for_judges()
        everyone = [*self._members.judges(), *self._members.builders()]
        self.max_in_flight = max(_LEAST_APPETITE, sum(each.room + each.load for each in everyone))
        greetings = [each.greeting for each in everyone if each.greeting]
        self.device_names = sorted({name for each in greetings for name in each.device_names})
        self._waiting.sort(key=lambda task: task.handle.priority)
        self._waiting = [task for task in self._waiting if not self._hand_out(task)]
        if not self._out:
            self._closed.wait(_POLL_S)
        for answer in ray.wait(list(self._out), num_returns=len(self._out), timeout=_POLL_S)[0]:
            self._collect(answer, *self._out.pop(answer))

    def _check_for_judges(self) -> None:
        judges = self._members.judges()
        if any(member.greeting for member in judges):
            self._last_served = time.monotonic()
        elif time.monotonic() - self._last_served > _PATIENCE_S:
            if not judges:
                raise MachineError(f"No node of the Ray cluster can judge on the {self.target} target.")
            self._last_served = time.monotonic()
            self._warn(
                Note(id="waiting-for-nodes", message="Still waiting for Ray to provide a node or a GPU.")
            )

    def _hand_out(self, task: _Task) -> bool:
        if task.handle.cancelled.is_set():
            task.future.set_exception(CancelledError())
            return True
        ready = [member for member in self._members.judges() if member.greeting]
        if ready and task.built_on is None and may_build(task.job):
            if self._build_elsewhere(task, ready):
                return True
            if time.monotonic() < self._assembled_by and not all(
                b.greeting for b in self._members.builders()
            ):
                return False
        untried = [member for member in ready if member not in task.failed_on] or ready
        if not (free := [member for member in untried if member.room > 0]):
            return False
        judge = min(free, key=lambda member: member.load)
        same_problem = self._last_job and self._last_job.problem == task.job.problem
        # One node shares a problem's work among its candidates, but not while another node idles.
        if same_problem and self._last_judge in free and judge.load:
            judge = self._last_judge or judge
        self._last_judge, self._last_job = judge, task.job
        self._send(task, judge, task.prebuilt if task.built_on == _platform_of(judge) else None)
        return True

    def _build_elsewhere(self, task: _Task, judges: list[Member]) -> bool:
        for builder in sorted(self._members.builders(), key=lambda member: member.load):
            for judge in judges if builder.room > 0 else ():
                if (
                    builder.greeting
                    and judge.greeting
                    and builder.greeting.platform == judge.greeting.platform
                ):
                    task.built_on = _platform_of(judge)
                    self._send(task, builder, judge.greeting.architecture)
                    return True
            if builder.greeting and builder.room > 0:
                self._members.lose(builder, f"No judging node has its {builder.greeting.platform}.")
        return False

    def _send(self, task: _Task, member: Member, argument: object) -> None:
        member.load += 1
        task.handle.progress("Handed to a node")
        self._out[member.actor.work.remote(task.job, argument)] = task, member

    def _collect(self, answer: Any, task: _Task, member: Member) -> None:
        member.load -= 1
        try:
            result = ray.get(answer)
        except RayError as error:
            if not isinstance(error, RayTaskError):
                self._members.lose(member, "Its process or its node has ended.")
            result = (
                machine_failure_verdict(task.job, f"{member.name} failed.", str(error))
                if member.judges
                else None
            )
        if not member.judges:
            task.prebuilt = result or None
        elif is_machine_failure(result) and len(task.failed_on) + 1 < _MOST_TRIES:
            task.failed_on.append(member)
        else:
            return task.future.set_result(result)
        return self._waiting.insert(0, task)


def _platform_of(judge: Member) -> str:
    assert judge.greeting
    return f"{judge.greeting.platform}, {judge.greeting.architecture}"


def _connect(address: str) -> None:
    own: dict[str, Any] = {"include_dashboard": False, "object_store_memory": 512 << 20}
    try:
        ray.init(
            address, logging_level=logging.ERROR, log_to_driver=False, **(own if address == "local" else {})
        )
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise MachineError(f"Cannot reach a Ray cluster at {address}: {error}") from None
