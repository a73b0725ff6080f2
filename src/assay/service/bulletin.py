"""The stages of the submissions under way, and the streams that wait for them."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from assay.text import one_line, shortened

_MOST_STAGES = 2000
_LONGEST_STAGE = 200


class Bulletin:
    """Any thread may post."""

    def __init__(self) -> None:
        self.is_closed = False
        self._lock = threading.Lock()
        self._stages: dict[str, list[str]] = {}
        self._wakers: defaultdict[str, set[Callable[[], object]]] = defaultdict(set)

    def open(self, submission: str) -> None:
        with self._lock:
            self._stages[submission] = []

    def post(self, submission: str, stage: str) -> None:
        stage = one_line(shortened(stage, _LONGEST_STAGE))
        with self._lock:
            stages = self._stages.get(submission)
            if stages is not None and len(stages) < _MOST_STAGES and stages[-1:] != [stage]:
                stages.append(stage)
                self._wake(submission)

    def end(self, submission: str) -> None:
        with self._lock:
            self._stages.pop(submission, None)
            self._wake(submission)

    def stages(self, submission: str) -> list[str] | None:
        """A list that grows. None once the submission has ended."""
        return self._stages.get(submission)

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            for submission in self._wakers:
                self._wake(submission)

    @contextmanager
    def watching(self, submission: str) -> Iterator[asyncio.Event]:
        changed, loop = asyncio.Event(), asyncio.get_running_loop()

        def wake() -> None:
            loop.call_soon_threadsafe(changed.set)

        with self._lock:
            self._wakers[submission].add(wake)
        try:
            yield changed
        finally:
            with self._lock:
                self._wakers[submission].remove(wake)
                if not self._wakers[submission]:
                    del self._wakers[submission]

    def _wake(self, submission: str) -> None:
        for wake in self._wakers.get(submission, ()):
            wake()
