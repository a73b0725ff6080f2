"""What long work carries with it: where the cache is, whom to tell of progress, and when to stop."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from assay.building.cache import default_cache_dir

Progress = Callable[[str], None]
"""Gets a few words about the stage that has begun."""


class Cancelled(BaseException):
    """Unwinds a thread from wherever it waits. No handler of ordinary failures may stop it."""


def _do_nothing(*_: object) -> None:
    pass


@dataclass(frozen=True)
class RunContext:
    progress: Progress = _do_nothing
    check_cancelled: Callable[[], None] = _do_nothing
    """Called again and again during a wait, which it ends by raising."""
    cache_dir: Path = field(default_factory=default_cache_dir)

    @classmethod
    def reporting_to(cls, progress: Progress | None) -> "RunContext":
        return cls(progress or _do_nothing)

    def until(self, cancelled: threading.Event) -> "RunContext":
        """One that this event cancels too."""

        def check_cancelled() -> None:
            self.check_cancelled()
            if cancelled.is_set():
                raise Cancelled

        return replace(self, check_cancelled=check_cancelled)
