"""The console on stdout, and progress on stderr."""

import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.text import Text

from assay.text import printable

_LOG_EVERY_S = 30.0


def stdout_console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # an ASCII terminal has no µ
    return Console(highlight=False, width=None if sys.stdout.isatty() else 120)


def status_colour(status: str) -> str:
    return {"accepted": "green", "unjudgeable": "yellow"}.get(status, "red")


@contextmanager
def spinner() -> Iterator[Callable[[str], None]]:
    """Shows nothing unless stderr is a terminal."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda _: None
        return
    with console.status("Starting Python and torch") as status:
        yield lambda text: status.update(Text(printable(text)))


class ProgressBar(Progress):
    """A bar if stderr is a terminal, and otherwise a line now and then."""

    def __init__(self, description: str) -> None:
        console = Console(stderr=True, highlight=False, soft_wrap=True)
        columns = BarColumn(bar_width=24), TextColumn("{task.description}")
        super().__init__(
            *columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal
        )
        self._task = self.add_task(description, total=None)
        self._last_log = time.monotonic()

    def show(self, description: str, done: int, total: int) -> None:
        self.update(self._task, description=description, total=total, completed=done)
        if self.disable and time.monotonic() - self._last_log >= _LOG_EVERY_S:
            self._last_log = time.monotonic()
            self.console.print(description)
