"""Seats that screen candidates. Each stays with one subject, whose reference answers it then has."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from assay.errors import AssayError
from assay.judging.coordinator.build_service import CompilerPauser
from assay.judging.coordinator.case import Case
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.mutant_session import Screener
from assay.judging.protocol.orders import Screened, Showing
from assay.mutation.workshop import Entrant, Workshop
from assay.targets.gpus import Gpu

_TRIALS_WORTH_A_SEAT = 12
_IDLE_S = 0.5  # then it gives its share of the device's memory to a seat that waits for some

Value = TypeVar("Value")


class CalledOff(BaseException):
    """Unwinds a thread from wherever it waits."""


class Bench:
    """One seat's screening of one subject."""

    def __init__(self, case: Case, seat: Executor, workshop: Workshop, courtesy: CompilerPauser) -> None:
        self._workshop, self._courtesy = workshop, courtesy
        desk = workshop.desk(workshop.original.result(), courtesy)
        self.screener = Screener(replace(case, gpu=seat.gpu), seat, desk)
        self.is_on_gpu = seat.gpu is not None

    def show(self, entrant: Entrant, showing: Showing, *, fresh: bool) -> Screened:
        showing = showing.model_copy(update={"candidate": entrant.source, "variant": entrant.variant})
        return self.screener.show(showing, self._workshop.desk(entrant, self._courtesy), fresh=fresh)


@dataclass(eq=False)
class Docket:
    case: Case
    workshop: Workshop
    expected: int
    """About how many trials are still to come."""
    seats: int = 0
    queue: deque[tuple[Callable[[Bench], Any], Future[Any]]] = field(default_factory=deque)


class Benches:
    """Thread-safe. A seat's processes start when it first joins a docket."""

    def __init__(self, devices: Sequence[Gpu | None], cache_dir: Path) -> None:
        self._changed = threading.Condition()
        self._dockets: list[Docket] = []
        self._coming: set[Docket] = set()
        self._closed = False
        self._threads = [
            threading.Thread(target=self._sit, args=(gpu, cache_dir), name="assay", daemon=True)
            for gpu in devices
        ]
        for thread in self._threads:
            thread.start()

    def announce(self, docket: Docket) -> None:
        """Until it has opened, no other gets a second seat, which would ask the reference all again."""
        with self._changed:
            self._coming.add(docket)

    def open(self, docket: Docket) -> None:
        with self._changed:
            self.tick()
            self._coming.discard(docket)
            self._dockets.append(docket)
            self._changed.notify_all()

    def submit(self, docket: Docket, work: Callable[[Bench], Value]) -> Future[Value]:
        future: Future[Value] = Future()
        with self._changed:
            self.tick()
            docket.queue.append((work, future))
            self._changed.notify_all()
        return future

    def dismiss(self, docket: Docket) -> None:
        with self._changed:
            self._coming.discard(docket)
            if docket in self._dockets:
                self._dockets.remove(docket)
            while docket.queue:
                docket.queue.pop()[1].set_exception(CalledOff())
            self._changed.notify_all()

    def tick(self) -> None:
        if self._closed:
            raise CalledOff

    def close(self) -> None:
        """Returns once no process is left."""
        with self._changed:
            self._closed = True
            for docket in list(self._dockets):
                self.dismiss(docket)
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _sit(self, gpu: Gpu | None, cache_dir: Path) -> None:
        seat = Executor(gpu, cache_dir, lasting=True, tick=self.tick)
        with suppress(CalledOff), closing(seat), closing(CompilerPauser(self.tick)) as courtesy:
            while True:
                docket = self._join()
                self._serve(docket, seat, Bench(docket.case, seat, docket.workshop, courtesy))

    def _join(self) -> Docket:
        def neediest() -> Docket | None:
            wanting = (
                each
                for each in (() if self._coming else self._dockets)
                if each.expected >= _TRIALS_WORTH_A_SEAT * (each.seats + 1)
            )
            unseated = next((each for each in self._dockets if not each.seats), None)
            return unseated or max(wanting, key=lambda each: each.expected / (each.seats + 1), default=None)

        with self._changed:
            while not (docket := neediest()):
                self.tick()
                self._changed.wait()
            docket.seats += 1
            return docket

    def _serve(self, docket: Docket, seat: Executor, bench: Bench) -> None:
        if not docket.queue:
            with suppress(AssayError, OSError):  # its first work meets the same trouble, and reports it
                bench.screener.describe()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: docket.queue or docket not in self._dockets, _IDLE_S)
                self.tick()
                task, is_over = docket.queue and docket.queue.popleft(), docket not in self._dockets
            if not task:
                with suppress(AssayError, OSError):
                    if is_over or seat.lease.are_slots_wanted():
                        bench.screener.close()
                if is_over:
                    return
                continue
            try:
                task[1].set_result(task[0](bench))
            except BaseException as error:  # noqa: BLE001 - it is the submitter's to see
                task[1].set_exception(error)
                self.tick()
