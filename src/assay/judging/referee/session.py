"""What a referee keeps from one verdict to the next."""

import gc
import os
from collections.abc import Sequence

import torch

from assay.judging.protocol.orders import RefereeJob, Role
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.reference_cache import Memo
from assay.judging.referee.worker_handle import Side
from assay.judging.runtime.torch_state import Marks
from assay.sandbox.channel import Channel
from assay.sandbox.process_control import ProcessControl, ProcessGroup, SignalProxy
from assay.targets import open_target
from assay.targets.lease import Lease


class Chambers:
    def __init__(self, first: RefereeJob, coordinator: Channel, lease: Lease) -> None:
        os.environ.update(first.environment)
        self.coordinator = coordinator
        self.lease = lease
        self.target = open_target(first.options.target)
        self.sides: dict[Role, Side] = {}
        self.memo = Memo.for_job(first, None)
        self.marked = False
        self.is_new = True
        self._marks = Marks()

    def admit(self, job: RefereeJob, descriptors: Sequence[int]) -> None:
        torch.set_grad_enabled(False)
        self.memo = Memo.for_job(job, self.memo)
        lines, leashes = descriptors[: len(job.newcomers)], list(descriptors[len(job.newcomers) :])
        for (role, group), line in zip(job.newcomers.items(), lines, strict=True):
            self.sides[role] = Side(
                role, Channel(line), SignalProxy(leashes.pop(0)) if leashes else ProcessGroup(group)
            )

    def running(self) -> list[ProcessControl]:
        return [side.hold for side in self.sides.values() if side.is_running]

    def rest(self) -> bool:
        """Gives all memory back. False if the trusted processes must not serve again."""
        self.is_new = False
        self.sides.pop("candidate").dismiss()
        try:
            marked = [side.rest() for side in self.sides.values()]
        except WorkerFault:
            return False
        self.marked = any(marked) or self._marks.found()
        self._marks.restore_threads()
        gc.collect()
        self.target.release_cached_memory()
        return self.target.lasting_fault() is None
