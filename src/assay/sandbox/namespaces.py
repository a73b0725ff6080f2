"""Linux namespaces: a private process tree, network and file system."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from assay.sandbox import linux

SCRATCH = Path("/scratch")
WRITABLE = (SCRATCH, Path("/tmp"), Path("/dev/shm"))

_FLAGS = {
    "user-namespace": 0x10000000,
    "pid-namespace": 0x20000000,
    "mount-namespace": 0x00020000,
    "network-namespace": 0x40000000,
    "ipc-namespace": 0x08000000,
}
_MS_RDONLY, _MS_NOSUID, _MS_NODEV, _MS_NOEXEC = 1, 2, 4, 8
_MS_REMOUNT, _MS_BIND, _MS_REC, _MS_PRIVATE = 32, 4096, 16384, 1 << 18
_MNT_DETACH = 2
_SYS_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}
_SYS_MOUNT_SETATTR, _AT_FDCWD, _AT_RECURSIVE = 442, -100, 0x8000
_NEW_ROOT = Path("/tmp")  # any folder does: it is covered only inside the new namespace
_MAX_FILES = 100_000


@dataclass(frozen=True)
class MountPlan:
    """The host's paths that are mounted inside a sandbox."""

    readable: Sequence[Path]
    devices: Sequence[Path]
    scratch_bytes: int


def supported(plan: MountPlan) -> frozenset[str]:
    """The namespaces that this host allows. Tried in a fork, since entering one cannot be undone."""
    everything = frozenset(_FLAGS)
    # A PID namespace needs a mount namespace, or /proc would show the host's PIDs.
    choices = [
        everything - lacking - user
        for lacking in (set(), {"network-namespace"}, {"mount-namespace", "pid-namespace"})
        for user in ({"user-namespace"}, set())
    ]
    return next((layers for layers in choices if _works(layers, plan)), frozenset())


def _works(layers: frozenset[str], plan: MountPlan) -> bool:
    child = os.fork()
    if child == 0:
        status = 1
        try:
            enter(layers)
            if os.fork() == 0:
                if "mount-namespace" in layers:
                    replace_root(plan)
                status = 0
            else:
                status = 0 if os.wait()[1] == 0 else 1
        finally:
            os._exit(status)
    return os.waitpid(child, 0)[1] == 0


def enter(layers: frozenset[str]) -> None:
    """The next child of this process becomes PID 1 of the new PID namespace."""
    user, group = os.geteuid(), os.getegid()
    if layers:
        linux.call("unshare", sum(_FLAGS[layer] for layer in layers))
    if "user-namespace" in layers:
        with suppress(FileNotFoundError):  # gVisor has no such file and needs none
            Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def replace_root(plan: MountPlan) -> None:
    """Pivots into a size-limited tmpfs, which is freed when its last process ends."""
    _mount(None, Path("/"), None, _MS_REC | _MS_PRIVATE)
    # Opened first, because mounting the new root may hide some of them.
    sources = {path: os.open(path, os.O_PATH) for path in _outermost([*plan.readable, *plan.devices])}
    options = f"size={plan.scratch_bytes},nr_inodes={_MAX_FILES},mode=755"
    try:
        _mount("tmpfs", _NEW_ROOT, "tmpfs", _MS_NOSUID, options)
    except OSError:  # gVisor cannot bound the number of files
        _mount("tmpfs", _NEW_ROOT, "tmpfs", _MS_NOSUID, f"size={plan.scratch_bytes},mode=755")
    for folder in WRITABLE:
        _in_new_root(folder).mkdir(parents=True)
        _in_new_root(folder).chmod(0o1777)
    for path, source in sources.items():
        _bind(Path(f"/proc/self/fd/{source}"), _in_new_root(path), read_only=path not in plan.devices)
        os.close(source)
    for name, target in {"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"}.items():
        _in_new_root(Path("/dev", name)).symlink_to(f"/proc/self/fd{target}")
    _mount_proc(_in_new_root(Path("/proc")))
    os.chdir(_NEW_ROOT)
    linux.call("syscall", _SYS_PIVOT_ROOT[os.uname().machine], b".", b".")
    linux.call("umount2", b".", _MNT_DETACH)
    os.chdir("/")


def _outermost(paths: Sequence[Path]) -> list[Path]:
    known = set(paths)
    return sorted(path for path in known if known.isdisjoint(path.parents))


def _in_new_root(path: Path) -> Path:
    return _NEW_ROOT / path.relative_to("/")


def _mount_proc(target: Path) -> None:
    target.mkdir()
    _mount("proc", target, "proc", _MS_NOSUID | _MS_NODEV | _MS_NOEXEC)
    for name in ("sys", "sysrq-trigger", "irq", "bus", "driver"):  # root may write these without capabilities
        if (target / name).exists():
            _bind(target / name, target / name, read_only=True)


def _bind(source: Path, target: Path, *, read_only: bool) -> None:
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        (target.mkdir if source.is_dir() else target.touch)()
    _mount(str(source), target, None, _MS_BIND | _MS_REC)
    if not read_only:
        return
    attributes = _MS_RDONLY.to_bytes(32, "little")
    try:
        linux.call("syscall", _SYS_MOUNT_SETATTR, _AT_FDCWD, bytes(target), _AT_RECURSIVE, attributes, 32)
    except OSError:  # before Linux 5.12; flags inherited from the host are locked and must be repeated
        locked = os.statvfs(target).f_flag & (_MS_NOSUID | _MS_NODEV | _MS_NOEXEC)
        _mount(None, target, None, _MS_REMOUNT | _MS_BIND | _MS_RDONLY | locked)


def _mount(
    source: str | None, target: Path, kind: str | None, flags: int, options: str | None = None
) -> None:
    source_name, kind_name, option_text = (
        None if text is None else os.fsencode(text) for text in (source, kind, options)
    )
    linux.call("mount", source_name, bytes(target), kind_name, flags, option_text)
