"""Blocks of host or device memory that travel between processes as file descriptors."""

import ctypes
import mmap
import os
from typing import Protocol, cast

import torch

from assay.memory import native
from assay.memory.files import memory_file, seal_size

_HOST_GUARD_BYTES = 2 << 20
_DRIVER_OUT_OF_MEMORY = 2


class BadBlock(Exception):
    """A worker's description of shared memory is false or malformed."""


class Block(Protocol):
    """A mapping with unmapped pages on both sides, so that an overrun faults."""

    @property
    def base(self) -> int: ...

    @property
    def size(self) -> int: ...

    @property
    def device(self) -> torch.device: ...

    def export(self) -> int:
        """A new descriptor, which the caller closes."""

    def release(self) -> None:
        """No tensor over the block may be used afterwards."""


def create(device: torch.device, size: int) -> Block:
    return (DeviceBlock if device.type == "cuda" else HostBlock).create(max(size, 1))


def receive(device: torch.device, descriptor: int, size: int) -> Block:
    """Maps a block that another process exported. The caller still closes the descriptor."""
    return (DeviceBlock if device.type == "cuda" else HostBlock).receive(descriptor, size)


def bytes_at(address: int, size: int, device: torch.device) -> torch.UntypedStorage:
    return cast(torch.UntypedStorage, torch._C._construct_storage_from_data_pointer(address, device, size))


class HostBlock:
    device = torch.device("cpu")

    def __init__(self, descriptor: int, size: int) -> None:
        self.size = size
        self.base: int = native.library().assay_host_map(descriptor, size, _HOST_GUARD_BYTES)
        if not self.base:
            raise BadBlock(f"{size} bytes of shared memory cannot be mapped")
        self._descriptor = os.dup(descriptor)

    @classmethod
    def create(cls, size: int) -> "HostBlock":
        """Pages cost nothing until they are touched."""
        size = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        descriptor = memory_file("assay-tensors", sealable=True)
        try:
            os.ftruncate(descriptor, size)
            # A worker that could shrink the file could kill the referee with SIGBUS.
            seal_size(descriptor)
            return cls(descriptor, size)
        finally:
            os.close(descriptor)

    @classmethod
    def receive(cls, descriptor: int, size: int) -> "HostBlock":
        return cls(descriptor, size)

    def export(self) -> int:
        return os.dup(self._descriptor)

    def release(self) -> None:
        native.library().assay_host_unmap(self.base, self.size, _HOST_GUARD_BYTES)
        os.close(self._descriptor)


class DeviceBlock:
    device = torch.device("cuda", 0)

    def __init__(self, segment: native.Segment) -> None:
        self._segment = segment
        self.serial: int = segment.serial
        self.base: int = segment.base
        self.size: int = segment.size

    @classmethod
    def create(cls, size: int) -> "DeviceBlock":
        segment = native.Segment()
        error = native.library().assay_device_create(size, segment)
        if error == _DRIVER_OUT_OF_MEMORY:
            raise torch.OutOfMemoryError(f"The GPU cannot allocate {size / 2**30:.2f} GiB of tensors.")
        if error:
            raise RuntimeError(f"The CUDA driver cannot make memory that processes share (error {error}).")
        return cls(segment)

    @classmethod
    def receive(cls, descriptor: int, size: int) -> "DeviceBlock":
        segment = native.Segment()
        if error := native.library().assay_device_import(descriptor, size, segment):
            raise BadBlock(f"the CUDA driver cannot map {size} bytes of it (error {error})")
        return cls(segment)

    @classmethod
    def containing(cls, address: int) -> "DeviceBlock | None":
        segment = native.Segment()
        return cls(segment) if native.library().assay_device_find(address, segment) else None

    def export(self) -> int:
        descriptor = ctypes.c_int()
        if error := native.library().assay_device_export(self._segment, descriptor):
            raise RuntimeError(f"The CUDA driver cannot share memory with another process (error {error}).")
        return descriptor.value

    def release(self) -> None:
        native.library().assay_device_release(self._segment)
