"""What runs on each node of a Ray cluster. It shares no file with the driver."""

import asyncio
import os
import platform
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from assay.building.toolchain import Toolchain
from assay.context import RunContext
from assay.judging.coordinator.build_service import Prebuilt
from assay.judging.coordinator.devices import Devices, count_builders
from assay.judging.coordinator.local_scheduler import LocalScheduler
from assay.judging.coordinator.prebuild import prebuild
from assay.judging.job import Job
from assay.sandbox.commands import layers_in_force
from assay.verdict import CHECKS_VERSION, Verdict


@dataclass(frozen=True)
class NodeInfo:
    max_in_flight: int
    platform: str
    """Builds are good wherever this is the same."""
    architecture: str | None = None
    unsupported_reason: str = ""
    checks_version: int = CHECKS_VERSION
    device_names: tuple[str, ...] = ()
    layers: tuple[str, ...] = ()


def _platform() -> str:
    python = ".".join(platform.python_version_tuple()[:2])
    libc = " ".join(platform.libc_ver())
    return f"{platform.machine()}, {libc}, Python {python}, torch {Toolchain.discover().torch_version}"


class JudgingNode:
    """For one GPU of a node, or for its CPU."""

    def __init__(self, target: str, workers: int | None, pools: int) -> None:
        os.environ.pop("OMP_NUM_THREADS", None)  # Ray sets it to 1, which would slow the baseline down
        self._scheduler = LocalScheduler(target, workers=workers, pools=pools)

    async def describe(self) -> NodeInfo:
        devices = self._scheduler.devices
        return NodeInfo(
            self._scheduler.max_in_flight,
            _platform(),
            devices.architecture,
            devices.unsupported_reason,
            device_names=tuple(self._scheduler.device_names),
            layers=await asyncio.to_thread(layers_in_force),
        )

    async def work(self, job: Job, prebuilt: Prebuilt | None) -> Verdict:
        return await asyncio.wrap_future(self._scheduler.submit(job, prebuilt))


class BuildingNode:
    def __init__(self, target: str) -> None:
        self._count = count_builders(Devices("cpu"))
        self._lack = Toolchain.discover().lacks(cuda=target == "cuda")
        self._threads = ThreadPoolExecutor(self._count)

    async def describe(self) -> NodeInfo:
        return NodeInfo(
            self._count,
            _platform(),
            unsupported_reason=self._lack or "",
            layers=await asyncio.to_thread(layers_in_force),
        )

    async def work(self, job: Job, architecture: str | None) -> Prebuilt:
        made = await asyncio.wrap_future(self._threads.submit(prebuild, job, architecture, RunContext()))
        # A failure may be this node's own, and code for this processor may not run on another.
        return {
            request: built
            for request, built in made.items()
            if built.report.loadable and "native" not in " ".join((*request.cflags, *request.cuda_cflags))
        }
