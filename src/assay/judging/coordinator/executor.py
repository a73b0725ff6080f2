"""A referee and its workers on one device. The trusted processes serve verdict after verdict."""

import functools
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from assay.context import RunContext
from assay.judging.fork_server import bytecode_folder, fork_server
from assay.judging.protocol.referee import AttemptSpec, RetryState, Reuse, Role
from assay.languages import sandbox_environment
from assay.problem import Problem, View
from assay.sandbox.channel import Channel, wait_for_any
from assay.sandbox.policy import Policy
from assay.sandbox.processes import Process
from assay.sandbox.supervisor import ExitInfo
from assay.targets.gpus import Gpu
from assay.targets.lease import Lease

_MOST_ATTEMPTS = 300  # libraries that are loaded, and caches of compiled code, never shrink


@dataclass
class Launched:
    process: Process
    channel: Channel
    """Between it and the coordinator."""
    referee_channel: Channel | None = None
    """Between a worker and its referee. It is kept here until the referee has been sent it."""
    view: View = field(default_factory=View)

    def end(self, *, grace_s: float = 0.0) -> ExitInfo:
        exit_info = self.process.end(grace_s=grace_s)
        self.channel.close()
        self.close_referee_channel()
        return exit_info

    def close_referee_channel(self) -> None:
        if self.referee_channel:
            self.referee_channel.close()
            self.referee_channel = None


class Executor:
    """For one thread. A candidate's process is never used for another verdict."""

    def __init__(self, gpu: Gpu | None, *, is_reused: bool = False) -> None:
        """Unless it `is_reused`, each attempt has processes of its own. None starts before it is needed."""
        self.gpu = gpu
        self.is_reused = is_reused
        self.referee: Launched | None = None
        self.workers: dict[Role, Launched] = {}
        self.untrusted_owner: str | None = None
        """Who sent the problem that its processes have run."""
        self._learnt: tuple[Problem, str | None, RetryState] | None = None
        self._dirtied_by: Problem | None = None
        self._attempts = 0

    @functools.cached_property
    def lease(self) -> Lease:
        return Lease.open(self.gpu.uuid if self.gpu else "cpu")

    @property
    def architecture(self) -> str | None:
        return self.gpu.architecture if self.gpu else None

    def recall(self, spec: AttemptSpec) -> RetryState:
        is_known = self._learnt and self._learnt[:2] == (spec.problem, spec.untrusted_owner)
        return self._learnt[2] if self._learnt and is_known else RetryState()

    def remember(self, spec: AttemptSpec, state: RetryState) -> None:
        """For the problem's next candidate. Another program's use of the GPU may be over by then."""
        lasting = RetryState(**state.model_dump(include={"fatal_probes", "slots", "doubles_memory"}))
        if lasting != RetryState():
            self._learnt = spec.problem, spec.untrusted_owner, lasting

    def ensure_started(self, spec: AttemptSpec, context: RunContext) -> Launched:
        """Starts the processes that are missing, and returns the referee."""
        owner, ended = spec.untrusted_owner, wait_for_any([each.process.control for each in self._all()], 0.0)
        is_spoilt = self._dirtied_by not in (None, spec.problem) or owner != self.untrusted_owner
        if (
            ended
            or is_spoilt
            or not all(self._fits(role, spec) for role in spec.roles if role != "candidate")
        ):
            self.shutdown(context)
        self.untrusted_owner = owner
        if not self._fits("candidate", spec):
            self.workers.pop("candidate").end()
        for role in spec.roles:
            if role not in self.workers:
                self.workers[role] = launch_worker(context.cache_dir, self.gpu, spec.view(role))
        self.referee = self.referee or launch_referee(
            context.cache_dir, self.lease, self.gpu, owner is not None, spec.view("reference")
        )
        return self.referee

    def _fits(self, role: Role, spec: AttemptSpec) -> bool:
        """A trusted worker keeps the modules that it has imported. The candidate's has loaded nothing yet."""
        if (worker := self.workers.get(role)) is None:
            return True
        if role == "candidate":
            return worker.view.readable == spec.view(role).readable
        return worker.view == spec.view(role) and spec.trusts(role)

    def recycle(self, spec: AttemptSpec, reuse: Reuse, context: RunContext) -> None:
        """After an attempt. The next candidate's process is started ahead."""
        self._attempts += 1
        if reuse == "same_problem":
            self._dirtied_by = spec.problem
        if self.is_reused and reuse != "never" and self._attempts < _MOST_ATTEMPTS:
            self.workers.pop("candidate").end()
            if spec.has_rival:
                self.workers.pop("baseline").end()
            self.lease.leave()
            self.workers["candidate"] = launch_worker(context.cache_dir, self.gpu, spec.view("candidate"))
        else:
            self._end_all()

    def shutdown(self, context: RunContext) -> None:
        """Between attempts. It waits for any timing to end, in which a context's teardown would show."""
        if self.referee and self.gpu:
            self.lease.share(context.check_cancelled)
        self._end_all()

    def close(self) -> None:
        self._end_all()
        if "lease" in vars(self):
            vars(self).pop("lease").close()

    def _all(self) -> list[Launched]:
        return [*self.workers.values(), *filter(None, [self.referee])]

    def _end_all(self) -> None:
        launched, self.referee, self.workers = self._all(), None, {}
        self.untrusted_owner, self._dirtied_by, self._attempts = None, None, 0
        for each in launched:
            each.process.ask_to_end()  # all at once: tearing down a CUDA context takes a while
        for each in launched:
            each.end()
        if "lease" in vars(self):
            self.lease.leave()


def device_environment(gpu: Gpu | None) -> dict[str, str]:
    # Each queue lengthens the start of a context. Kernels keep theirs, so streams overlap as usual.
    return {"CUDA_VISIBLE_DEVICES": gpu.uuid if gpu else "", "CUDA_DEVICE_MAX_COPY_CONNECTIONS": "1"}


def launch_worker(cache_dir: Path, gpu: Gpu | None, view: View, module: str = "main") -> Launched:
    """It waits, in its sandbox, to be told what to load."""
    (ours, to_coordinator), (referees, to_referee) = Channel.pair(), Channel.pair()
    environment = {**device_environment(gpu), **sandbox_environment()}
    policy = Policy(readable=_readable(cache_dir, view), gpu=gpu is not None, environment=environment)
    with closing(to_coordinator), closing(to_referee):
        descriptors = [to_coordinator.fileno(), to_referee.fileno()]
        process = fork_server(cache_dir).spawn(
            f"assay.judging.worker.{module}:serve", descriptors, policy=policy
        )
    return Launched(process, ours, referees, view)


def _readable(cache_dir: Path, view: View) -> tuple[str, ...]:
    return str(bytecode_folder(cache_dir)), *view.readable


def launch_referee(cache_dir: Path, lease: Lease, gpu: Gpu | None, confined: bool, view: View) -> Launched:
    ours, theirs = Channel.pair()
    policy = Policy(readable=_readable(cache_dir, view), gpu=gpu is not None, shares_memory=True)
    with closing(theirs):
        process = fork_server(cache_dir).spawn(
            "assay.judging.referee.main:serve",
            [theirs.fileno(), lease.descriptor],
            policy=policy if confined else None,
        )
    return Launched(process, ours)
