"""System calls that Python's `os` module lacks."""

import ctypes
import os
import signal
import struct
from contextlib import suppress
from pathlib import Path

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_SET_SECCOMP = 22
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38

_CAPABILITY_VERSION_3 = 0x20080522
_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None) -> int:
    """Call the C library, and raise OSError where it sets errno."""
    widened = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_libc, function)(*widened)
    if result == -1:
        code = ctypes.get_errno()
        raise OSError(code, f"{function}: {os.strerror(code)}")
    return result


def prctl(option: int, first: int, second: int | bytes = 0) -> None:
    call("prctl", option, first, second, 0, 0)


def drop_capabilities() -> None:
    """Give up every capability, for good: with no_new_privs not even root regains them by exec."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION_3, 0), bytes(24))


def prefer_for_oom_kill() -> None:
    """If memory runs out, the kernel should kill this process or its children, and not the judge."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def close_descriptors_except(kept: set[int]) -> None:
    start = 3
    for descriptor in sorted(number for number in kept if number >= start):
        os.closerange(start, descriptor)
        start = descriptor + 1
    os.closerange(start, os.sysconf("SC_OPEN_MAX"))


def ignore_stopped_children() -> None:
    """Keep the handler of SIGCHLD, but have it run only when a child ends."""
    action = (ctypes.c_ulong * 19)()  # struct sigaction
    _libc.sigaction(signal.SIGCHLD, None, action)
    action[17] |= 1  # SA_NOCLDSTOP, in sa_flags
    _libc.sigaction(signal.SIGCHLD, action, None)
