"""Opens the scheduler: this machine's, or a Ray cluster."""

import importlib.util
from collections.abc import Callable

from assay.errors import MachineError, UsageError
from assay.judging.coordinator.local_scheduler import LocalScheduler
from assay.judging.scheduler import Scheduler
from assay.targets.lease import SLOTS
from assay.verdict import Note


def check_machines(workers: int | None, ray: str | None) -> None:
    if workers is not None and not (type(workers) is int and 1 <= workers <= SLOTS):
        raise UsageError(f"workers must be a whole number from 1 to {SLOTS}, not {workers!r}.")
    if ray is not None and importlib.util.find_spec("ray") is None:
        raise UsageError("Ray is not installed. Install it with `pip install 'kernel-assay[ray]'`.")


def open_scheduler(
    target: str,
    workers: int | None,
    ray: str | None = None,
    warn: Callable[[Note], None] = lambda _: None,
    *,
    gpu: int | None = None,
    untrusted_problems: bool = False,
) -> Scheduler:
    if ray is not None:
        from assay.batch.cluster.scheduler import Cluster

        return Cluster(ray, target, workers, warn, untrusted_problems=untrusted_problems)
    scheduler = LocalScheduler(target, workers=workers, gpu=gpu)
    if scheduler.devices.unsupported_reason:  # or every job would get `unjudgeable`
        scheduler.close()
        raise MachineError(scheduler.devices.unsupported_reason)
    return scheduler
