"""The order in which clients' submissions go to the scheduler."""

from collections import Counter, defaultdict, deque
from typing import NamedTuple


class Dispatch(NamedTuple):
    submission: str
    client: str
    round: int
    """A client gets one submission into each round."""


class FairQueue:
    """Round robin over clients, however many submissions each has waiting. Idle time earns no credit."""

    def __init__(self) -> None:
        self._waiting: dict[str, deque[str]] = {}
        self._in_flight: Counter[str] = Counter()
        self._last_round: defaultdict[str, int] = defaultdict(int)
        self._current_round = 0

    def add(self, submission: str, client: str) -> None:
        self._waiting.setdefault(client, deque()).append(submission)

    def withdraw(self, submission: str) -> None:
        for waiting in self._waiting.values():
            if submission in waiting:
                waiting.remove(submission)

    def take(self, max_in_flight: int) -> Dispatch | None:
        """A client with nothing in flight may exceed `max_in_flight`, which others may have used up."""
        has_capacity = self._in_flight.total() < max_in_flight
        ready = (
            each
            for each, waiting in self._waiting.items()
            if waiting and (has_capacity or not self._in_flight[each])
        )
        client = min(ready, key=self._next_round, default=None)
        if client is None:
            return None
        self._last_round[client] = self._next_round(client)
        self._in_flight[client] += 1
        return Dispatch(self._waiting[client].popleft(), client, self._last_round[client])

    def finish(self, dispatch: Dispatch, *, was_served: bool) -> None:
        self._in_flight[dispatch.client] -= 1
        if was_served:  # a cancelled one may have been from a much later round
            self._current_round = max(self._current_round, dispatch.round)

    def _next_round(self, client: str) -> int:
        return max(self._current_round, self._last_round[client]) + 1
