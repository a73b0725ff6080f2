"""What a referee keeps from one attempt to the next: its target, its workers and the reference's answers."""

import gc
import os
from collections.abc import Sequence

import torch

from assay.judging.protocol.referee import RefereeRequest, Reuse, Role
from assay.judging.protocol.worker import Load
from assay.judging.referee.call_runner import CallRunner
from assay.judging.referee.device_sharing import DeviceSharing
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.reference.cache import ReferenceCache
from assay.judging.referee.time_limit import TimeLimit
from assay.judging.referee.worker_handle import WorkerHandle
from assay.judging.runtime import views
from assay.judging.runtime.torch_state import TorchStateSnapshot
from assay.roof.peaks import Peaks
from assay.sandbox.channel import Channel
from assay.sandbox.process_control import ProcessControl, ProcessGroup, SignalProxy
from assay.targets import open_target
from assay.targets.lease import Lease

_CACHE_BYTES = 256 << 20
_MOST_IDLE_BYTES = 1 << 30


class RefereeSession:
    def __init__(self, first: RefereeRequest, lease: Lease) -> None:
        os.environ.update(first.environment)
        views.enter(first.spec.view("reference"))
        self.lease = lease
        self.target = open_target(first.spec.options.target)
        self.peaks = Peaks(self.target)
        self.handles: dict[Role, WorkerHandle] = {}
        self.runners: set[CallRunner] = set()
        """Those whose buffers have not been released."""
        self.is_new = True
        self._cache_key: object = None
        self._torch_state = TorchStateSnapshot()

    def begin(self, request: RefereeRequest, descriptors: Sequence[int]) -> None:
        torch.set_grad_enabled(False)
        self._has_rival = request.spec.has_rival
        # The views need not be in the key: another view of the reference's gets a new session.
        solutions: dict[str, object] = {"candidate": None, "views": {}}
        key = request.spec.model_copy(update=solutions), request.retry.fatal_probes
        if key != self._cache_key:
            self._cache_key = key
            size = _CACHE_BYTES if request.is_reused else 0
            self.cache = ReferenceCache(answer_bytes=size, most_bytes_each=size // 16)
        count = len(request.new_workers)
        channels, proxies = descriptors[:count], list(descriptors[count:])
        for (role, group), channel in zip(request.new_workers.items(), channels, strict=True):
            control = SignalProxy(proxies.pop(0)) if proxies else ProcessGroup(group)
            if replaced := self.handles.get(role):
                replaced.close()
            is_trusted = request.spec.trusts(role)
            self.handles[role] = WorkerHandle(role, Channel(channel), control, is_trusted=is_trusted)

    def running(self) -> list[ProcessControl]:
        return [handle.control for handle in self.handles.values() if handle.is_running]

    def reset(self) -> Reuse:
        """Gives all memory back."""
        while self.runners:
            self.runners.pop().release()
        self.is_new = False
        self.handles.pop("candidate").close()
        if self._has_rival:
            self.handles.pop("baseline").close()
        try:
            states = [handle.reset() for handle in self.handles.values()]
        except WorkerFault:
            return "never"
        is_dirty = self._torch_state.has_changed() or any(each.dirty for each in states)
        self._torch_state.restore_threads()
        gc.collect()
        self.target.release_workspaces()
        self.target.release_cached_memory()
        # One small tensor that lives on keeps the whole segment around it.
        kept_bytes = self.target.reserved_bytes() + sum(each.reserved_bytes for each in states)
        if self.target.lasting_fault() or kept_bytes > _MOST_IDLE_BYTES:
            return "never"
        return "same_problem" if is_dirty else "always"


class Workers:
    """The session's workers, in the roles that one attempt gives them."""

    def __init__(self, session: RefereeSession, request: RefereeRequest, sharing: DeviceSharing) -> None:
        self._session, self._request, self._sharing = session, request, sharing
        self.candidate, self.reference = session.handles["candidate"], session.handles["reference"]
        self.baseline = session.handles["baseline"] if "baseline" in request.spec.roles else self.reference

    def load(self, role: Role, load: Load) -> None:
        """Returns at once."""
        limit, device = TimeLimit.of(role, self._request.spec.options), self._session.target.device
        self._session.handles[role].load(load, limit, self._sharing, device, self._request.host_heap_bytes)

    def model_bytes(self) -> int:
        return len(self._request.spec.roles) * self.reference.await_model().weight_bytes

    def free_unused_memory(self) -> None:
        for worker in (self.candidate, self.reference, self.baseline):
            worker.free_unused_memory()
        self._session.target.release_cached_memory()

    def replace_candidate(self, channel: int, group: int) -> None:
        self.candidate.close()
        self.candidate = WorkerHandle("candidate", Channel(channel), ProcessGroup(group))
        self._session.handles["candidate"] = self.candidate
