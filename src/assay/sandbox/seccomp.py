"""A seccomp filter against system calls that reach outside the sandbox or wake a stopped process."""

import ctypes
import errno
import os
import signal
import socket
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from assay.sandbox import linux

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # column below, audit code
# fmt: off
_NUMBERS: dict[str, tuple[int | None, int | None]] = {
    "add_key": (248, 217), "bpf": (321, 280), "chmod": (90, None), "chroot": (161, 51),
    "clone": (56, 220), "clone3": (435, 435), "connect": (42, 203), "fchmod": (91, 52),
    "fchmodat": (268, 53), "fchmodat2": (452, 452), "fcntl": (72, 25), "io_uring_setup": (425, 425),
    "ioctl": (16, 29), "keyctl": (250, 219), "kill": (62, 129), "memfd_create": (319, 279),
    "memfd_secret": (447, 447), "mount": (165, 40), "mq_open": (240, 180), "msgget": (68, 186),
    "open_by_handle_at": (304, 265), "perf_event_open": (298, 241), "pidfd_getfd": (438, 438),
    "pidfd_send_signal": (424, 424), "prctl": (157, 167), "prlimit64": (302, 261),
    "process_vm_readv": (310, 270), "process_vm_writev": (311, 271), "ptrace": (101, 117),
    "request_key": (249, 218), "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
    "sched_setaffinity": (203, 122), "sched_setattr": (314, 274), "sched_setscheduler": (144, 119),
    "semget": (64, 190), "setns": (308, 268), "setpgid": (109, 154), "setpriority": (141, 140),
    "setsid": (112, 157), "shmget": (29, 194), "socket": (41, 198), "socketpair": (53, 199),
    "syslog": (103, 116), "tgkill": (234, 131), "timer_create": (222, 107), "tkill": (200, 130),
    "unshare": (272, 97), "userfaultfd": (323, 282),
}
_FORBIDDEN = (
    "add_key", "bpf", "chroot", "io_uring_setup", "keyctl", "mount", "open_by_handle_at", "perf_event_open",
    "pidfd_getfd", "process_vm_readv", "process_vm_writev", "ptrace", "request_key", "setns", "syslog",
    "unshare", "userfaultfd",
    # Memory that no limit would count.
    "memfd_secret", "mq_open", "msgget", "semget", "shmget",
    # Each can deliver a SIGCONT.
    "pidfd_send_signal", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "timer_create", "tkill",
)
# fmt: on

_LOAD, _AND, _JUMP_EQUAL, _JUMP_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _FAIL_WITH, _KILL = 0x7FFF0000, 0x00050000, 0x80000000
_X32_CALLS = 0x40000000
_NEW_NAMESPACE_OR_PARENT = 0x7E028000
_F_SETOWN, _F_SETSIG, _F_SETOWN_EX = 8, 10, 15
_FIOSETOWN, _SIOCSPGRP = 0x8901, 0x8902
_PRETEND_SUCCESS = 0
_WORD = 0xFFFFFFFF

_Instruction = tuple[int, int, int, int]


@dataclass(frozen=True)
class _Rule:
    """Fails `call` always, or if the masked `argument` is among `values` (with `unless`: is not)."""

    call: str
    argument: int | None = None
    values: Sequence[int] = ()
    unless: bool = False
    mask: int = _WORD
    error: int = errno.EPERM


def restrict(
    *, shares_processes: bool, shares_files: bool, may_connect: bool, may_share_memory: bool
) -> bool:
    """Filter this process and its children. False where the kernel or processor is not supported.

    The first two flags say that no other layer keeps this user's other processes, or files, out of reach.
    """
    if os.uname().machine not in _ARCHITECTURES:
        return False
    rules = [*_basic_rules()]
    if not may_connect:
        rules.append(_Rule("connect", error=errno.ENOENT))
    if not may_share_memory:
        rules.append(_Rule("memfd_create"))
    if shares_processes:
        rules += _own_process_only()
    if shares_files:  # Landlock does not govern modes
        rules += [_Rule(call, error=_PRETEND_SUCCESS) for call in _NUMBERS if "chmod" in call]
    program = [struct.pack("HBBI", *instruction) for instruction in _assemble(rules)]
    code = ctypes.create_string_buffer(b"".join(program))
    try:
        linux.prctl(linux.PR_SET_SECCOMP, 2, struct.pack("HP", len(program), ctypes.addressof(code)))
    except OSError:
        return False
    return True


def _basic_rules() -> Iterator[_Rule]:
    yield from map(_Rule, _FORBIDDEN)
    yield _Rule("clone3", error=errno.ENOSYS)  # its flags cannot be inspected; libc falls back to clone
    yield _Rule("clone", 0, [0], unless=True, mask=_NEW_NAMESPACE_OR_PARENT)
    # One process group is stopped and killed as a whole. Build tools treat a refusal as fatal.
    yield _Rule("setsid", error=_PRETEND_SUCCESS)
    yield _Rule("setpgid", error=_PRETEND_SUCCESS)
    yield _Rule("kill", 1, [signal.SIGCONT])
    yield _Rule("tgkill", 2, [signal.SIGCONT])
    yield _Rule("fcntl", 1, [_F_SETSIG])
    yield _Rule("prctl", 0, [linux.PR_SET_PDEATHSIG])
    # The CUDA driver listens on a Unix socket. Datagrams could be sent without connecting.
    for call in ("socket", "socketpair"):
        yield _Rule(call, 0, [socket.AF_UNIX], unless=True)
        yield _Rule(call, 1, [socket.SOCK_STREAM, socket.SOCK_SEQPACKET], unless=True, mask=0xF)


def _own_process_only() -> Iterator[_Rule]:
    own = os.getpid()
    for call in ("kill", "tgkill", "prlimit64", "sched_setaffinity", "sched_setattr", "sched_setscheduler"):
        yield _Rule(call, 0, [0, own, -own], unless=True)
    yield _Rule("setpriority")
    yield _Rule("fcntl", 1, [_F_SETOWN, _F_SETOWN_EX])
    yield _Rule("ioctl", 1, [_FIOSETOWN, _SIOCSPGRP])


def _assemble(rules: Sequence[_Rule]) -> Iterator[_Instruction]:
    column, audit_code = _ARCHITECTURES[os.uname().machine]
    yield from [(_LOAD, 0, 0, 4), (_JUMP_EQUAL, 1, 0, audit_code), (_RETURN, 0, 0, _KILL)]
    yield from [(_LOAD, 0, 0, 0), (_JUMP_AT_LEAST, 0, 1, _X32_CALLS), (_RETURN, 0, 0, _KILL)]
    for rule in rules:
        if (number := _NUMBERS[rule.call][column]) is not None:
            body = [*_test_argument(rule), (_RETURN, 0, 0, _FAIL_WITH | rule.error)]
            yield from [(_LOAD, 0, 0, 0), (_JUMP_EQUAL, 0, len(body), number), *body]
    yield (_RETURN, 0, 0, _ALLOW)


def _test_argument(rule: _Rule) -> Iterator[_Instruction]:
    """BPF that falls through to the error return that follows, or jumps over it."""
    if rule.argument is None:
        return
    yield (_LOAD, 0, 0, 16 + 8 * rule.argument)
    yield (_AND, 0, 0, rule.mask)
    for index, value in enumerate(rule.values):
        later = len(rule.values) - index - 1
        if rule.unless:
            yield (_JUMP_EQUAL, later + 1, 0, value & _WORD)
        else:
            yield (_JUMP_EQUAL, later, 0 if later else 1, value & _WORD)
