"""Counts the schedulers that have lately used a device or the host's cores, across all Assay processes."""

import math
import threading
import time

from assay.targets.lease import Lease

_LINGER_S = 120.0  # a training run pauses between its batches
_RECOUNT_S = 0.2


class Census:
    """Thread-safe. A scheduler is counted from its start, and while it has had work within two minutes."""

    def __init__(self, resource: str) -> None:
        self._lease = Lease.open(f"{resource}-schedulers")
        self._lock = threading.Lock()
        self._counted_at, self._others = -math.inf, 0
        self.note_work()

    def note_work(self) -> None:
        with self._lock:
            self._worked_at = time.monotonic()
            self._lease.keep_slots(1)

    def share(self) -> float:
        """This scheduler's part. One that is idle leaves all to any that is not."""
        with self._lock:
            now = time.monotonic()
            if is_idle := now - self._worked_at > _LINGER_S:
                self._lease.keep_slots(0)
            if now - self._counted_at >= _RECOUNT_S:
                self._counted_at, self._others = now, self._lease.count_others_slots()
            return 0.0 if is_idle and self._others else 1 / (1 + self._others)

    def close(self) -> None:
        self._lease.close()
