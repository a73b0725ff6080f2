"""What a sandbox may see and use, and which layers enforce it."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

LAYERS = {
    "pid-namespace": "other processes are invisible",
    "mount-namespace": "only Python, the toolchain and a private scratch folder exist",
    "network-namespace": "there is no network device",
    "ipc-namespace": "System V and POSIX IPC objects are private",
    "user-namespace": "privileges end at the sandbox",
    "separate-user": "runs as a user who owns nothing",
    "landlock": "files are readable or writable only where listed",
    "seccomp": "no sockets, tracing or escape from being stopped",
    "resource-limits": "memory, processes, files and output are bounded",
}
# Either of the two layers about users serves, and neither is needed where the rest is in force.
EXPECTED_LAYERS = tuple(layer for layer in LAYERS if layer not in ("user-namespace", "separate-user"))

_FOR_UNTRUSTED_PROBLEMS = (("mount-namespace", "landlock"), ("seccomp",))
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def lacking_for_untrusted_problems(layers: Collection[str]) -> str:
    """What is missing to keep code from this user's files, processes and network. Empty if nothing is."""
    missing = (either for either in _FOR_UNTRUSTED_PROBLEMS if not any(layer in layers for layer in either))
    return " and ".join(" or ".join(either) for either in missing)


def host_memory_bytes() -> int:
    """The machine's memory, or its container's limit if that is lower."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # no such controller, or "max"
            total = min(total, int(Path(path).read_text()))
    return total


def default_memory_bytes() -> int:
    """A sandbox's memory limit. It leaves a quarter, so that the judge itself survives."""
    return host_memory_bytes() * 3 // 4


@dataclass(frozen=True)
class Policy:
    readable: tuple[str, ...] = ()
    """Paths to show read-only, besides Python and the toolchain."""
    gpu: bool = False
    gpu_tools: bool = False
    """Its children may use the GPU and connect to its Unix sockets, if namespaces keep both private."""
    shares_memory: bool = False
    """It may create memfds to share with other processes. Only the pages that it maps are counted."""
    environment: dict[str, str] = field(default_factory=dict)
    memory_bytes: int = field(default_factory=default_memory_bytes)
    scratch_bytes: int = 2 << 30
    processes: int = 128
    threads: int = 2048
