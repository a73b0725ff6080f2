"""Files that live in memory. conda's Python 3.10 is built without os.memfd_create and fcntl's seals."""

import ctypes
import fcntl
import os

_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS = 1033
_F_SEAL_SEAL, _F_SEAL_SHRINK, _F_SEAL_GROW = 1, 2, 4
_memfd_create = ctypes.CDLL(None, use_errno=True).memfd_create


def memory_file(name: str, *, sealable: bool = False) -> int:
    """Returns its descriptor."""
    descriptor: int = _memfd_create(name.encode(), _MFD_CLOEXEC | (_MFD_ALLOW_SEALING if sealable else 0))
    if descriptor == -1:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return descriptor


def seal_size(descriptor: int) -> None:
    fcntl.fcntl(descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_GROW | _F_SEAL_SEAL)
