"""The order in which clients' submissions go to the scheduler."""

from collections import Counter, defaultdict, deque
from typing import NamedTuple


class Turn(NamedTuple):
    submission: str
    client: str
    number: int


class FairQueue:
    """Clients take turns, however many submissions each has waiting. An absence earns no extra turns."""

    def __init__(self) -> None:
        self._waiting: dict[str, deque[str]] = {}
        self._under_way: Counter[str] = Counter()
        self._last_turn: defaultdict[str, int] = defaultdict(int)
        self._clock = 0

    def add(self, submission: str, client: str) -> None:
        self._waiting.setdefault(client, deque()).append(submission)

    def withdraw(self, submission: str, client: str) -> None:
        if submission in (line := self._waiting.get(client, deque())):
            line.remove(submission)

    def take(self, appetite: int) -> Turn | None:
        """A client with nothing under way need not wait for room, which others may have filled."""
        has_room = self._under_way.total() < appetite
        ready = (
            each for each, line in self._waiting.items() if line and (has_room or not self._under_way[each])
        )
        client = min(ready, key=self._next_turn, default=None)
        if client is None:
            return None
        self._last_turn[client] = self._next_turn(client)
        self._under_way[client] += 1
        return Turn(self._waiting[client].popleft(), client, self._last_turn[client])

    def finish(self, turn: Turn, *, was_served: bool) -> None:
        self._under_way[turn.client] -= 1
        if was_served:  # a cancelled one may have been far down the line
            self._clock = max(self._clock, turn.number)

    def _next_turn(self, client: str) -> int:
        return max(self._clock, self._last_turn[client]) + 1
