"""Passes the stages of unfinished submissions from the judging threads to the event streams."""

import asyncio
import functools
import threading
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field

from assay.text import one_line, shortened

_MOST_STAGES = 2000
_LONGEST_STAGE = 200


@dataclass
class _Topic:
    stages: list[str] = field(default_factory=list)
    subscribers: set[Callable[[], object]] = field(default_factory=set)

    def notify(self) -> None:
        for wake in self.subscribers:
            wake()


class ProgressBroker:
    """Any thread may publish."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._topics: dict[str, _Topic] = {}
        self._is_closed = False

    def open(self, submission: str) -> None:
        with self._lock:
            self._topics[submission] = _Topic()

    def publish(self, submission: str, stage: str) -> None:
        stage = one_line(shortened(stage, _LONGEST_STAGE))
        with self._lock:
            topic = self._topics.get(submission)
            if topic and stage and len(topic.stages) < _MOST_STAGES and topic.stages[-1:] != [stage]:
                topic.stages.append(stage)
                topic.notify()

    def end(self, submission: str) -> None:
        with self._lock:
            if topic := self._topics.pop(submission, None):
                topic.notify()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for topic in self._topics.values():
                topic.notify()

    async def subscribe(self, submission: str) -> AsyncIterator[str]:
        """Its stages from the first on, until it has ended or the server stops."""
        changed, sent = asyncio.Event(), 0
        wake = functools.partial(asyncio.get_running_loop().call_soon_threadsafe, changed.set)
        with self._lock:
            topic = self._topics.get(submission, _Topic())
            topic.subscribers.add(wake)
        try:
            while not self._is_closed:
                changed.clear()
                has_ended = submission not in self._topics
                for stage in topic.stages[sent:]:
                    sent += 1
                    yield stage
                if has_ended:
                    return
                await changed.wait()
        finally:
            with self._lock:
                topic.subscribers.remove(wake)
