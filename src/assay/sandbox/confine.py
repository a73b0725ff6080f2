"""Applies every isolation layer that the host supports to the calling process."""

import os
import resource
import stat
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from assay.sandbox import landlock, linux, mounts, namespaces, seccomp
from assay.sandbox.policy import Policy

_FIRST_SEPARATE_USER = 1 << 30  # far above the ranges that systems hand out
_NOBODY = 65534
_MAX_OPEN_FILES = 4096
_PROC_ENTRIES = (
    "cpuinfo",
    "loadavg",
    "meminfo",
    "stat",
    "devices",
    "modules",
    "filesystems",
    "sys",
    "driver",
)


@dataclass(frozen=True)
class HostSupport:
    """What the host supports. Detected once, and shared by every sandbox."""

    toolchain: tuple[Path, ...]
    layers: frozenset[str]
    """The namespaces that can be entered."""

    @classmethod
    def detect(cls) -> "HostSupport":
        toolchain = mounts.toolchain_paths()
        plan = namespaces.MountPlan(toolchain, mounts.device_paths(gpu=False), 1 << 20)
        return cls(tuple(toolchain), namespaces.supported(plan))

    @property
    def has_own_root(self) -> bool:
        return "mount-namespace" in self.layers

    def plan(self, policy: Policy) -> namespaces.MountPlan:
        readable = [*self.toolchain, *mounts.existing(map(Path, policy.readable))]
        return namespaces.MountPlan(readable, mounts.device_paths(gpu=policy.gpu), policy.scratch_bytes)


def confine(host: HostSupport, policy: Policy, plan: namespaces.MountPlan, scratch: Path) -> list[str]:
    """Returns the layers in force. The supervisor has entered the namespaces already."""
    layers = set(host.layers)
    os.chdir(scratch)
    os.environ.update(policy.environment, HOME=str(scratch))
    linux.prefer_for_oom_kill()
    if _become_separate_user(host, plan, scratch):
        layers.add("separate-user")
    counted_alone = not layers.isdisjoint({"separate-user", "user-namespace"})
    _limit_resources(policy, counted_alone=counted_alone)
    layers.add("resource-limits")
    linux.drop_capabilities()
    if _restrict_files(host, policy, plan, scratch):
        layers.add("landlock")
    if seccomp.restrict(
        shares_processes="pid-namespace" not in layers and not landlock.scopes_signals(),
        may_connect=policy.gpu_tools and layers >= {"mount-namespace", "network-namespace"},
        may_share_memory=policy.shares_memory,
        shares_files=layers.isdisjoint({"mount-namespace", "separate-user"}),
    ):
        layers.add("seccomp")
    return sorted(layers)


def _become_separate_user(host: HostSupport, plan: namespaces.MountPlan, scratch: Path) -> bool:
    """Drops root for an unused user id, unless that user could not run Python or open the GPU."""
    if os.geteuid() != 0 or "user-namespace" in host.layers:
        return False
    needed = [Path(os.__file__), Path(__file__), *plan.readable, *mounts.import_folders()]
    if not all(_open_to_all(path, stat.S_IROTH) for path in needed):
        return False
    if not all(_open_to_all(path, stat.S_IWOTH) for path in plan.devices if not path.is_dir()):
        return False
    if not _open_to_all(scratch.parent, stat.S_IXOTH):
        return False
    own_user = _FIRST_SEPARATE_USER + int.from_bytes(os.urandom(3), "big")
    for user in (own_user, _NOBODY):  # a container may map few users
        with suppress(OSError):
            os.setgroups([])
            os.setresgid(user, user, user)
            os.chown(scratch, user, user)
            os.setresuid(user, user, user)
            linux.prctl(linux.PR_SET_DUMPABLE, 1)  # or /proc/self would stay root's
            return True
    return False


def _open_to_all(path: Path, permission: int) -> bool:
    def have(paths: Iterable[Path], bit: int) -> bool:
        return all(entry.stat().st_mode & bit for entry in paths)

    return not path.exists() or (have([path], permission) and have(path.parents, stat.S_IXOTH))


def _limit_resources(policy: Policy, *, counted_alone: bool) -> None:
    threads = policy.threads
    if not counted_alone:  # the kernel counts this user's other threads against the limit
        threads += int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])
    limits = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_DATA: policy.memory_bytes,  # not RLIMIT_AS: CUDA reserves terabytes of addresses
        resource.RLIMIT_FSIZE: 2 * policy.memory_bytes if policy.shares_memory else policy.scratch_bytes,
        resource.RLIMIT_NOFILE: _MAX_OPEN_FILES,
        resource.RLIMIT_NPROC: threads,
    }
    for kind, wanted in limits.items():
        ceiling = resource.getrlimit(kind)[1]
        limit = wanted if ceiling == resource.RLIM_INFINITY else min(wanted, ceiling)
        resource.setrlimit(kind, (limit, limit))


def _restrict_files(host: HostSupport, policy: Policy, plan: namespaces.MountPlan, scratch: Path) -> bool:
    # The CUDA driver fails to start unless it can name its threads in /proc/self.
    writable = [scratch, Path("/proc/self"), *plan.devices]
    if host.has_own_root:
        # A tool's child has a /proc/self of its own. This /proc shows only the sandbox's processes.
        writable += [Path("/proc")] if policy.gpu_tools else []
        return landlock.restrict(readable=[Path("/")], writable=[*writable, *namespaces.WRITABLE])
    about_the_machine = [Path("/proc", name) for name in _PROC_ENTRIES]
    return landlock.restrict(readable=[*plan.readable, *about_the_machine], writable=writable)
