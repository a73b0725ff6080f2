"""Starts the processes of a verdict."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from assay.judging.fork_server import bytecode_folder, fork_server
from assay.sandbox.channel import Channel
from assay.sandbox.policy import Policy
from assay.sandbox.processes import Process
from assay.sandbox.supervisor import ExitInfo
from assay.targets.gpus import Gpu
from assay.targets.lease import Lease


@dataclass
class Launched:
    process: Process
    home: Channel
    """The coordinator's line to it."""
    line: Channel | None = None
    """A worker's line, until a referee has been handed it."""

    def end(self, *, grace_s: float = 0.0) -> ExitInfo:
        ending = self.process.end(grace_s=grace_s)
        self.home.close()
        self.drop_line()
        return ending

    def drop_line(self) -> None:
        if self.line:
            self.line.close()
            self.line = None


def device_environment(gpu: Gpu | None) -> dict[str, str]:
    # Each queue lengthens the start of a context. Kernels keep theirs, so streams overlap as usual.
    return {"CUDA_VISIBLE_DEVICES": gpu.uuid if gpu else "", "CUDA_DEVICE_MAX_COPY_CONNECTIONS": "1"}


def launch_worker(cache_dir: Path, gpu: Gpu | None) -> Launched:
    """It waits, in its sandbox, to be told what to load."""
    (home, their_home), (line, their_line) = Channel.pair(), Channel.pair()
    # Each of Inductor's compile workers would import torch again.
    environment = {**device_environment(gpu), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    policy = Policy(readable=(str(bytecode_folder(cache_dir)),), gpu=gpu is not None, environment=environment)
    with closing(their_home), closing(their_line):
        descriptors = [their_home.fileno(), their_line.fileno()]
        process = fork_server(cache_dir).spawn("assay.judging.worker.main:serve", descriptors, policy=policy)
    return Launched(process, home, line)


def launch_referee(cache_dir: Path, lease: Lease, gpu: Gpu | None, confined: bool) -> Launched:
    home, theirs = Channel.pair()
    policy = Policy(readable=(str(bytecode_folder(cache_dir)),), gpu=gpu is not None, shares_memory=True)
    with closing(theirs):
        process = fork_server(cache_dir).spawn(
            "assay.judging.referee.main:serve",
            [theirs.fileno(), lease.descriptor],
            policy=policy if confined else None,
        )
    return Launched(process, home)
