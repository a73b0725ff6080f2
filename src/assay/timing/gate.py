"""The gate: flags in host memory, with which the referee holds back a worker's call."""

import ctypes
import functools
import mmap
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch

from assay.memory.blocks import HostBlock
from assay.timing.driver_calls import checked

_OPENED, _PASSED, _LAUNCHING, _LAUNCHED = range(0, 128, 32)  # in words, and in different cache lines

Result = TypeVar("Result")


class Gate:
    """Each call has a ticket, which is one higher than the last. A flag is set by writing the ticket."""

    def __init__(self, block: HostBlock | None = None) -> None:
        self.block = block or HostBlock.create(mmap.PAGESIZE)
        self._flags = (ctypes.c_uint32 * (_LAUNCHED + 1)).from_address(self.block.base)
        self._ticket = 0

    def shut(self) -> int:
        """Returns the ticket for the next call."""
        self._ticket += 1
        return self._ticket

    def open(self) -> None:
        self._flags[_OPENED] = self._ticket

    def let_through(self, timeout_s: float) -> bool:
        """Opens it, and returns whether the worker then says in time that it has ended."""
        self.open()
        return spin_until(lambda: self._flags[_PASSED] == self._ticket, timeout_s)

    def time_launches(self, timeout_s: float) -> int | None:
        """The nanoseconds that the worker spends in `launching`. None if it is late."""
        if not spin_until(lambda: self._flags[_LAUNCHING] == self._ticket, timeout_s):
            return None
        start_ns = time.perf_counter_ns()
        has_ended = spin_until(lambda: self._flags[_LAUNCHED] == self._ticket, timeout_s)
        return time.perf_counter_ns() - start_ns if has_ended else None

    def launching(self, ticket: int, launches: Sequence[Callable[[], Result]]) -> list[Result]:
        """In the worker. Of several launches the first is not timed: it takes longer than in a loop."""
        untimed, results = len(launches) - timed_launches(len(launches)), []
        try:
            for number, launch in enumerate(launches):
                if number == untimed:
                    self._flags[_LAUNCHING] = ticket
                results.append(launch())
        finally:
            self._flags[_LAUNCHING] = self._flags[_LAUNCHED] = ticket
        return results

    def wait(self, ticket: int) -> None:
        """In the worker. It spins, so that it goes on at once when it is woken."""
        while self._flags[_OPENED] != ticket:
            os.sched_yield()

    def report_end(self, ticket: int) -> None:
        """In the worker."""
        self._flags[_PASSED] = ticket

    @contextmanager
    def holding_stream(self, ticket: int) -> Iterator[None]:
        """In the worker. What the block queues on the current stream runs once the gate opens."""
        from cuda.bindings import driver

        stream = torch.cuda.current_stream().cuda_stream
        checked(driver.cuStreamWaitValue32(stream, self._device_address + 4 * _OPENED, ticket, 0))
        yield
        checked(driver.cuStreamWriteValue32(stream, self._device_address + 4 * _PASSED, ticket, 0))

    @functools.cached_property
    def _device_address(self) -> int:
        from cuda.bindings import driver

        checked(
            driver.cuMemHostRegister(self.block.base, self.block.size, driver.CU_MEMHOSTREGISTER_DEVICEMAP)
        )
        return int(checked(driver.cuMemHostGetDevicePointer(self.block.base, 0)))


def timed_launches(launches: int) -> int:
    return max(launches - 1, 1)


def spin_until(condition: Callable[[], object], timeout_s: float) -> bool:
    """It never sleeps, since waking up takes longer than most kernels."""
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            return bool(condition())
    return True
