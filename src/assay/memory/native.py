"""Loads the library of heap.cpp and twister.cpp, and declares its functions."""

import ctypes
import functools
import os
from importlib import resources

from assay.errors import MachineError
from assay.memory.files import memory_file


class Segment(ctypes.Structure):
    """One mapping of device memory."""

    _fields_ = [(name, ctypes.c_uint64) for name in ("serial", "base", "size", "handle")]


_SOURCES = "memory/heap.cpp", "checks/drawing/twister.cpp"
_SEGMENT = ctypes.POINTER(Segment)
_WORD = ctypes.c_uint64
_SIGNATURES = {
    "assay_device_create": (ctypes.c_int, _WORD, _SEGMENT),
    "assay_device_import": (ctypes.c_int, _WORD, _WORD, _SEGMENT),
    "assay_device_export": (ctypes.c_int, _SEGMENT, ctypes.POINTER(ctypes.c_int)),
    "assay_device_find": (ctypes.c_bool, _WORD, _SEGMENT),
    "assay_device_release": (ctypes.c_int, _SEGMENT),
    "assay_device_share": (None,),
    "assay_host_map": (_WORD, ctypes.c_int, _WORD, _WORD),
    "assay_host_unmap": (None, _WORD, _WORD, _WORD),
    "assay_host_share": (None, _WORD, _WORD),
    "assay_host_allocate": (_WORD, _WORD),
    "assay_host_release": (None, _WORD),
    "assay_host_take_peak": (_WORD,),
    "assay_host_exhausted": (ctypes.c_bool,),
    "assay_twister_skip": (None, ctypes.POINTER(_WORD), _WORD),
}


def source() -> str:
    """As one file, since each build adds to the first start."""
    return "".join(resources.files("assay").joinpath(name).read_text() for name in _SOURCES)


def load(binary: bytes) -> None:
    """Must come before torch is imported, or torch binds to its own allocation functions."""
    descriptor = memory_file("assay-heap")
    with os.fdopen(descriptor, "wb", closefd=False) as file:
        file.write(binary)
    # The loader knows a library by its path, so this one must not be a path that comes up again.
    ctypes.CDLL(f"/proc/{os.getpid()}/fd/{descriptor}", mode=ctypes.RTLD_GLOBAL)
    os.close(descriptor)


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(None)
    if not hasattr(loaded, "assay_host_map"):
        raise MachineError("The shared heap library is not loaded in this process.")
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def select_variant(number: int) -> None:
    ctypes.c_int.in_dll(library(), "mutation_selector").value = number
