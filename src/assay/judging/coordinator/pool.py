"""Runs tasks on executors, each of which has a thread, and keeps related tasks on the same one."""

import bisect
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from assay.context import Cancelled, RunContext
from assay.judging.coordinator.executor import Executor
from assay.judging.scheduler import JobHandle
from assay.targets.gpus import Gpu

_LONGEST_STREAK = 32  # of related tasks on one executor, while an older task waits
_POLL_S = 1.0

Value = TypeVar("Value")


class Affinity:
    """What related tasks have in common, such as the reference's answers. Equal ones are related."""

    idle_s: float | None = None
    """After so long without a task, and again and again, an executor gets `on_idle`."""

    def is_exclusive(self) -> bool:
        """Whether its executors take no other tasks."""
        return False

    def admits_executor(self, held: Sequence["Affinity"]) -> bool:
        """Whether one more may take its tasks. `held` has each executor's present affinity."""
        return True

    def on_idle(self, executor: Executor, context: RunContext) -> None:
        pass

    def on_leave(self, executor: Executor) -> None:
        """Before an executor's first task of another affinity."""


@dataclass(eq=False)
class _Task:
    work: Callable[[Executor, RunContext], Any]
    affinity: Affinity
    handle: JobHandle
    future: Future[Any]

    def cancel(self) -> None:
        self.future.cancel()
        self.future.set_running_or_notify_cancel()  # or `concurrent.futures.wait` would not notice


@dataclass(eq=False)
class _ExecutorThread:
    executor: Executor
    affinity: Affinity = field(default_factory=Affinity)
    streak: int = 0
    task: _Task | None = None
    thread: threading.Thread | None = None


class Pool:
    """Thread-safe. Threads and processes start as the work calls for them."""

    def __init__(
        self,
        devices: Sequence[Gpu | None],
        context: RunContext,
        allows: Callable[[int], bool] = lambda _: True,
    ) -> None:
        """An executor for each entry of `devices`. The earlier ones are used first.

        One whose position `allows` refuses takes no further task, and ends its processes.
        """
        self._allows = allows
        self.closed = threading.Event()
        self.context = context.until(self.closed)
        self._threads = [_ExecutorThread(Executor(gpu, is_reused=True)) for gpu in devices]
        self._queue: list[_Task] = []
        self._changed = threading.Condition()

    def submit(
        self,
        work: Callable[[Executor, RunContext], Value],
        affinity: Affinity,
        handle: JobHandle | None = None,
        future: Future[Value] | None = None,
    ) -> Future[Value]:
        """Returns at once. A closed pool cancels it."""
        task = _Task(work, affinity, handle or JobHandle(), future or Future())
        with self._changed:
            if not self.closed.is_set():
                bisect.insort(self._queue, task, key=lambda each: each.handle.priority)
                self._dispatch()
                return task.future
        task.cancel()
        return task.future

    def has_idle_executor(self) -> bool:
        with self._changed:
            return any(each.task is None and self._is_allowed(each) for each in self._threads)

    def withdraw(self, affinity: Affinity) -> None:
        """Cancels its tasks that have not started."""
        with self._changed:
            withdrawn = [task for task in self._queue if task.affinity == affinity]
            self._queue = [task for task in self._queue if task.affinity != affinity]
            self._dispatch()
        for task in withdrawn:
            task.cancel()

    def close(self) -> None:
        """Cancels what is unfinished, and returns once no process is left."""
        with self._changed:
            self.closed.set()
            waiting, self._queue = self._queue, []
            self._changed.notify_all()
        for task in waiting:
            task.cancel()
        for thread in filter(None, (each.thread for each in self._threads)):
            thread.join()

    def _dispatch(self) -> None:
        idle = (
            [each for each in self._threads if each.task is None and self._is_allowed(each)]
            if self._queue
            else []
        )
        for each in sorted(idle, key=lambda each: each.affinity != self._queue[0].affinity):
            if task := self._choose(each):
                self._queue.remove(task)
                each.task, each.affinity = task, task.affinity
                each.streak = each.streak + 1 if each.streak < _LONGEST_STREAK else 0
                if each.thread is None:
                    each.thread = threading.Thread(target=self._serve, args=[each], name="assay", daemon=True)
                    each.thread.start()
        self._changed.notify_all()

    def _is_allowed(self, each: _ExecutorThread) -> bool:
        return self._allows(self._threads.index(each))

    def _choose(self, chooser: _ExecutorThread) -> _Task | None:
        related = (task for task in self._queue if task.affinity == chooser.affinity)
        if chooser.affinity.is_exclusive():
            return next(related, None)
        held = [each.affinity for each in self._threads]
        first = next((task for task in self._queue if task.affinity.admits_executor(held)), None)
        if first is None or chooser.streak >= _LONGEST_STREAK:
            return first
        return next((task for task in related if task.handle.client == first.handle.client), first)

    def _serve(self, own: _ExecutorThread) -> None:
        last, idle_since = Affinity(), time.monotonic()
        with closing(own.executor):
            while True:
                with self._changed:
                    self._changed.wait_for(
                        lambda: own.task or self.closed.is_set(), min(last.idle_s or _POLL_S, _POLL_S)
                    )
                    task = own.task
                if task:
                    resolve = self._run(task, own.executor, last)
                    with self._changed:
                        own.task, last, idle_since = None, task.affinity, time.monotonic()
                        self._dispatch()
                    resolve()  # only now, or the submitter's next task would go to a cold executor
                    continue
                if self.closed.is_set():
                    return
                with suppress(Cancelled):
                    if not self._is_allowed(own):
                        own.executor.shutdown(self.context)
                    elif last.idle_s is not None and time.monotonic() - idle_since >= last.idle_s:
                        last.on_idle(own.executor, self.context)
                        idle_since = time.monotonic()

    def _run(self, task: _Task, executor: Executor, last: Affinity) -> Callable[[], None]:
        """Returns what gives the future its result."""
        context = replace(self.context.until(task.handle.cancelled), progress=task.handle.progress)
        if last != task.affinity:
            with suppress(Cancelled):
                last.on_leave(executor)
        if not task.future.set_running_or_notify_cancel():
            return lambda: None
        try:
            context.check_cancelled()
            return partial(task.future.set_result, task.work(executor, context))
        except Cancelled:
            return partial(task.future.set_exception, CancelledError())
        except Exception as error:  # noqa: BLE001 - it is the submitter's to see
            return partial(task.future.set_exception, error)
