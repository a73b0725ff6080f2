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

from assay.batch.cluster.actors import NodeActor, NodeActors, has_gpus
from assay.errors import MachineError
from assay.judging.coordinator.build_service import Prebuilt
from assay.judging.coordinator.devices import GPU_NOT_USED
from assay.judging.coordinator.prebuild import may_build
from assay.judging.coordinator.verdicts import is_machine_failure, machine_failure_verdict
from assay.judging.job import Job
from assay.judging.scheduler import JobHandle
from assay.targets.gpus import all_gpus
from assay.verdict import Note, Verdict

_MOST_TRIES = 3
_NO_NODE_TIMEOUT_S = 60.0
_BUILDERS_START_S = 15.0
_POLL_S = 0.05
_LEAST_IN_FLIGHT = 16


@dataclass(eq=False)
class _Task:
    job: Job
    handle: JobHandle
    future: Future[Verdict] = field(default_factory=Future)
    prebuilt: Prebuilt | None = None
    built_on: str | None = None
    """The platform of the node that was asked to build it."""
    failed_on: list[NodeActor] = field(default_factory=list)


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
        if (target, self.target) == ("auto", "cpu") and all_gpus():
            message = "The CPU is used, though this machine has a GPU: no node of the Ray cluster offers one."
            warn(Note(id=GPU_NOT_USED, message=message))
        self.max_in_flight = _LEAST_IN_FLIGHT
        self.device_names: list[str] = []
        self._warn = warn
        self._nodes = NodeActors(self.target, workers, warn, untrusted_problems=untrusted_problems)
        self._arrivals: queue.SimpleQueue[_Task] = queue.SimpleQueue()
        self._waiting: list[_Task] = []
        self._running: dict[Any, tuple[_Task, NodeActor]] = {}
        self._last_judge: NodeActor | None = None
        self._last_job: Job | None = None
        self._last_served = time.monotonic()
        self._builders_due = time.monotonic() + _BUILDERS_START_S
        self._failure: MachineError | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._dispatch, name="assay-cluster", daemon=True)
        self._thread.start()

    def submit(self, job: Job, *, handle: JobHandle | None = None) -> Future[Verdict]:
        """A job that a node has cannot be cancelled, and reports no progress."""
        task = _Task(job, handle or JobHandle())
        self._arrivals.put(task)
        return task.future

    def close(self) -> None:
        self._closed.set()
        self._thread.join(_NO_NODE_TIMEOUT_S / 10)  # Ray's calls hang when its head is gone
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
                for task in [*self._waiting, *(task for task, _ in self._running.values())]:
                    task.future.set_exception(self._failure)
                self._waiting, self._running = [], {}
                self._closed.wait(_POLL_S)
        self._nodes.stop_all()

    def _step(self) -> None:
        self._nodes.refresh()
        self._check_for_judges()
        nodes = [*self._nodes.judges(), *self._nodes.builders()]
        self.max_in_flight = max(_LEAST_IN_FLIGHT, sum(each.spare_capacity + each.load for each in nodes))
        infos = [each.info for each in nodes if each.info]
        self.device_names = sorted({name for each in infos for name in each.device_names})
        self._waiting.sort(key=lambda task: task.handle.priority)
        self._waiting = [task for task in self._waiting if not self._assign(task)]
        if not self._running:
            self._closed.wait(_POLL_S)
        for answer in ray.wait(list(self._running), num_returns=len(self._running), timeout=_POLL_S)[0]:
            self._collect(answer, *self._running.pop(answer))

    def _check_for_judges(self) -> None:
        judges = self._nodes.judges()
        if any(node.info for node in judges):
            self._last_served = time.monotonic()
        elif time.monotonic() - self._last_served > _NO_NODE_TIMEOUT_S:
            if not judges:
                raise MachineError(f"No node of the Ray cluster can judge on the {self.target} target.")
            self._last_served = time.monotonic()
            self._warn(
                Note(id="waiting-for-nodes", message="Still waiting for Ray to provide a node or a GPU.")
            )

    def _assign(self, task: _Task) -> bool:
        if task.handle.cancelled.is_set():
            task.future.set_exception(CancelledError())
            return True
        ready = [node for node in self._nodes.judges() if node.info]
        if ready and task.built_on is None and may_build(task.job):
            if self._build_elsewhere(task, ready):
                return True
            if time.monotonic() < self._builders_due and not all(b.info for b in self._nodes.builders()):
                return False
        untried = [node for node in ready if node not in task.failed_on] or ready
        if not (free := [node for node in untried if node.spare_capacity > 0]):
            return False
        judge = min(free, key=lambda node: node.load)
        same_problem = self._last_job and self._last_job.problem == task.job.problem
        # One node shares a problem's work among its candidates, but not while another node idles.
        if same_problem and self._last_judge in free and judge.load:
            judge = self._last_judge or judge
        self._last_judge, self._last_job = judge, task.job
        self._send(task, judge, task.prebuilt if task.built_on == _platform_of(judge) else None)
        return True

    def _build_elsewhere(self, task: _Task, judges: list[NodeActor]) -> bool:
        for builder in sorted(self._nodes.builders(), key=lambda node: node.load):
            if builder.info is None or builder.spare_capacity <= 0:
                continue
            for judge in judges:
                if judge.info and builder.info.platform == judge.info.platform:
                    task.built_on = _platform_of(judge)
                    self._send(task, builder, judge.info.architecture)
                    return True
            self._nodes.drop(builder, f"No judging node has its {builder.info.platform}.")
        return False

    def _send(self, task: _Task, node: NodeActor, argument: object) -> None:
        node.load += 1
        task.handle.progress("Handed to a node")
        self._running[node.actor.work.remote(task.job, argument)] = task, node

    def _collect(self, answer: Any, task: _Task, node: NodeActor) -> None:
        node.load -= 1
        try:
            result = ray.get(answer)
        except RayError as error:
            if not isinstance(error, RayTaskError):
                self._nodes.drop(node, "Its process or its node has ended.")
            result = (
                machine_failure_verdict(task.job, f"{node.name} failed.", str(error)) if node.judges else None
            )
        if not node.judges:
            task.prebuilt = result or None
        elif is_machine_failure(result) and len(task.failed_on) + 1 < _MOST_TRIES:
            task.failed_on.append(node)
        else:
            return task.future.set_result(result)
        return self._waiting.insert(0, task)


def _platform_of(judge: NodeActor) -> str:
    assert judge.info
    return f"{judge.info.platform}, {judge.info.architecture}"


def _connect(address: str) -> None:
    own: dict[str, Any] = {"include_dashboard": False, "object_store_memory": 512 << 20}
    try:
        ray.init(
            address, logging_level=logging.ERROR, log_to_driver=False, **(own if address == "local" else {})
        )
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise MachineError(f"Cannot reach a Ray cluster at {address}: {error}") from None
