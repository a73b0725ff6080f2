"""Judges many jobs on this machine's cores and GPUs: builds run ahead, and seats take what is ready."""

import atexit
import bisect
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Self

from assay.building.toolchain import Toolchain
from assay.errors import MachineError, ProblemError, UsageError
from assay.judging.coordinator import capacity
from assay.judging.coordinator.build_service import Prebuilt
from assay.judging.coordinator.devices import Devices
from assay.judging.coordinator.evaluate import judge_in, start_servers
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.prebuild import build_ahead, may_build
from assay.judging.job import Job
from assay.judging.scheduler import JobHandle
from assay.targets.gpus import Gpu
from assay.verdict import Verdict

_LONGEST_STREAK = 32  # of one problem's jobs in one seat, while an older job waits
_IDLE_S = 600.0
_IDLE_S_FOR_A_STRANGER = 2.0  # its problem may have left a thread or a process in the seat
MOST_S_FOR_A_STRANGER = 1800.0
"""Its referee could go on reporting progress for ever."""


class _Closed(BaseException):
    """Unwinds a thread from wherever it waits."""


class _CalledOff(BaseException):
    """Unwinds it as far as the job. Its argument is the error for the submitter."""


@dataclass(eq=False)
class _Ticket:
    job: Job
    handle: JobHandle
    prebuilt: Prebuilt | None
    future: Future[Verdict] = field(default_factory=Future)
    deadline: float = math.inf

    def check(self) -> None:
        if self.handle.cancelled.is_set():
            raise _CalledOff(CancelledError())
        if time.monotonic() > self.deadline:
            raise _CalledOff(ProblemError(f"The verdict took more than {MOST_S_FOR_A_STRANGER:g} s."))

    def join(self, line: "list[_Ticket]") -> None:
        bisect.insort(line, self, key=lambda ticket: ticket.handle.priority)

    def shares_work_with(self, other: Job | None) -> bool:
        job = self.job
        return other is not None and (job.seed, job.problem) == (other.seed, other.problem)


class Pool:
    """Thread-safe. Threads and processes start as the work calls for them."""

    def __init__(
        self, target: str = "auto", *, workers: int | None = None, gpu: int | None = None, neighbours: int = 1
    ) -> None:
        """`workers` bounds the verdicts in progress on each device. `gpu` picks one of the visible GPUs.

        `neighbours` counts the pools that share this machine's cores, this one among them.
        """
        self._cache_dir = start_servers()
        self.devices = _only(Devices.choose(target, Toolchain.discover()), gpu)
        self.target = self.devices.target
        self.device_names = sorted({gpu.name for gpu in self.devices.gpus})
        self._vacant = capacity.seats(self.devices, workers, neighbours)
        self._vacant_builders = capacity.builders(self.devices, neighbours)
        self.seats = len(self._vacant)
        self.max_in_flight = 4 * (self.seats + self._vacant_builders)
        """With this many jobs unfinished, nothing waits for work. More would only take memory."""
        self._changed = threading.Condition()
        self._unbuilt: list[_Ticket] = []
        self._ready: list[_Ticket] = []
        self._unfinished: set[_Ticket] = set()
        self._idle: Counter[str] = Counter()
        self._threads: list[threading.Thread] = []
        self._closed = False
        self._in_hand = threading.local()
        atexit.register(self.close)

    def submit(
        self, job: Job, prebuilt: Prebuilt | None = None, *, handle: JobHandle | None = None
    ) -> Future[Verdict]:
        """Returns at once. Jobs of one problem and seed that are submitted together share work."""
        ticket = _Ticket(job, handle or JobHandle(), prebuilt)
        with self._changed:
            if self._closed:
                raise UsageError("The judge has been closed.")
            self._unfinished.add(ticket)
            ticket.future.add_done_callback(lambda _: self._unfinished.discard(ticket))
            if prebuilt is None and may_build(job) and not self.devices.obstacle:
                ticket.join(self._unbuilt)
                if len(self._unbuilt) > self._idle["builders"] and self._vacant_builders:
                    self._vacant_builders -= 1
                    self._start(self._build)
                self._changed.notify_all()
            else:
                self._offer(ticket)
        return ticket.future

    def close(self) -> None:
        """Cancels what is unfinished, and returns once no process is left."""
        atexit.unregister(self.close)
        with self._changed:
            self._closed = True
            waiting, self._unbuilt, self._ready = [*self._unbuilt, *self._ready], [], []
            self._changed.notify_all()
        for ticket in waiting:
            ticket.future.cancel()
        for thread in self._threads:
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _tick(self) -> None:
        if self._closed:
            raise _Closed
        if ticket := getattr(self._in_hand, "ticket", None):
            ticket.check()

    @contextmanager
    def _handling(self, ticket: _Ticket) -> Iterator[None]:
        self._in_hand.ticket = ticket
        try:
            ticket.check()
            yield
        finally:
            self._in_hand.ticket = None

    def _start(self, work: Callable[[], None]) -> None:
        def until_closed() -> None:
            with suppress(_Closed):
                work()

        self._threads.append(threading.Thread(target=until_closed, name="assay", daemon=True))
        self._threads[-1].start()

    def _offer(self, ticket: _Ticket) -> None:
        ticket.join(self._ready)
        if len(self._ready) > self._idle["seats"] and self._vacant:
            gpu = self._vacant.pop(0)
            self._start(lambda: self._sit(gpu))
        self._changed.notify_all()

    def _await_work(self, who: str, has_work: Callable[[], object], timeout_s: float | None = None) -> bool:
        self._idle[who] += 1
        found = self._changed.wait_for(lambda: self._closed or has_work(), timeout_s)
        self._idle[who] -= 1
        self._tick()
        return bool(found)

    def _build(self) -> None:
        gpu = self.devices.first_gpu
        while True:
            with self._changed:
                self._await_work("builders", lambda: self._unbuilt)
                ticket = self._unbuilt.pop(0)
            try:
                if not ticket.future.cancelled():
                    # The verdict meets the same trouble, and reports it.
                    with suppress(Exception, _CalledOff), self._handling(ticket):
                        ticket.handle.progress("Building")
                        ticket.prebuilt = build_ahead(
                            ticket.job, gpu.architecture if gpu else None, self._tick
                        )
                with self._changed:
                    self._tick()
                    self._offer(ticket)
            except _Closed:
                ticket.future.cancel()
                raise

    def _sit(self, gpu: Gpu | None) -> None:
        first = self.devices.first_gpu
        takes_prebuilt = gpu is None or first is None or gpu.architecture == first.architecture
        last, streak = None, 0
        with closing(Executor(gpu, self._cache_dir, lasting=True, tick=self._tick)) as seat:
            while True:
                ticket = self._next(last if streak < _LONGEST_STREAK else None, seat.untrusted_owner)
                if ticket is None:
                    seat.retire()  # an idle judge gives its memory back
                elif ticket.future.set_running_or_notify_cancel():
                    last, streak = ticket.job, streak + 1 if streak < _LONGEST_STREAK else 0
                    self._judge(seat, ticket, ticket.prebuilt if takes_prebuilt else None)

    def _next(self, last: Job | None, untrusted_owner: str | None) -> _Ticket | None:
        """None once the seat's processes are not worth keeping. They have served `untrusted_owner`."""
        patience_s = _IDLE_S if untrusted_owner is None else _IDLE_S_FOR_A_STRANGER
        with self._changed:
            while not self._await_work("seats", lambda: self._ready, patience_s):
                if untrusted_owner is None or all(
                    each.job.untrusted_owner != untrusted_owner for each in self._unfinished.copy()
                ):
                    return None
            first = self._ready[0]
            own = (each for each in self._ready if each.handle.client == first.handle.client)
            ticket = next((each for each in own if each.shares_work_with(last)), first)
            self._ready.remove(ticket)
            return ticket

    def _judge(self, seat: Executor, ticket: _Ticket, prebuilt: Prebuilt | None) -> None:
        start, progress = time.monotonic(), ticket.handle.progress
        if ticket.job.untrusted_owner is not None:
            ticket.deadline = start + MOST_S_FOR_A_STRANGER
        try:
            with self._handling(ticket):
                verdict = judge_in(seat, ticket.job, self.devices, progress, start=start, prebuilt=prebuilt)
        except _CalledOff as stop:
            ticket.future.set_exception(stop.args[0])
        except _Closed:
            ticket.future.set_exception(CancelledError())
            raise
        except Exception as error:  # noqa: BLE001 - it is the submitter's to see
            ticket.future.set_exception(error)
        else:
            ticket.future.set_result(verdict)


def _only(devices: Devices, index: int | None) -> Devices:
    if index is None or not devices.gpus:
        return devices
    if index >= len(devices.gpus):
        raise MachineError(
            f"There is no GPU {index}: this machine has {len(devices.gpus)} that Assay can use."
        )
    return replace(devices, gpus=(devices.gpus[index],))
