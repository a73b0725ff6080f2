"""What a submitter keeps of a job that it has handed in."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Docket:
    client: str = ""
    """To share work, a job may overtake this client's others, and nobody else's."""
    turn: int = 0
    """Lower ones go first."""
    progress: Callable[[str], None] = lambda _: None
    called_off: threading.Event = field(default_factory=threading.Event)
    """Stops the job wherever it is. Its future then raises CancelledError."""
