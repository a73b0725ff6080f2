"""Landlock: an allow-list of files that needs no privileges."""

import os
import stat
import struct
from collections.abc import Iterable
from pathlib import Path

from assay.sandbox import linux

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_RULE_PATH_BENEATH = 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE, _IOCTL_DEV = 1, 2, 4, 8, 1 << 14, 1 << 15
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15, 5: 16}
_TCP_BIND_AND_CONNECT = 3
_SCOPE_SOCKETS_AND_SIGNALS = 3


def version() -> int:
    try:
        return linux.call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def scopes_signals() -> bool:
    return version() >= 6


def restrict(*, readable: Iterable[Path], writable: Iterable[Path]) -> bool:
    """Confine this process and its children. False where the kernel has no Landlock."""
    abi = version()
    if abi == 0:
        return False
    everything = (1 << _RIGHTS_BY_VERSION[min(abi, 5)]) - 1
    network = _TCP_BIND_AND_CONNECT if abi >= 4 else 0
    scopes = _SCOPE_SOCKETS_AND_SIGNALS if scopes_signals() else 0
    attributes = struct.pack("QQQ", everything, network, scopes)
    ruleset = linux.call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path in readable:
        _allow(ruleset, path, _READ)
    for path in writable:
        _allow(ruleset, path, everything)
    linux.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
    return True


def _allow(ruleset: int, path: Path, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except (FileNotFoundError, PermissionError):
        return  # not accessible anyway
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= _FOR_FILES
    linux.call("syscall", _ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    os.close(descriptor)
