"""The part of CUPTI that reports kernels, and that shows each launch before the driver makes it.

Unlike hooks in the runtime, it sees launches from every language, and those of statically linked code.
"""

import ctypes
import functools
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ctypes import POINTER, c_char_p, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from typing import Any

import torch
from cuda.bindings import driver

from assay.errors import MachineError

EMPTY_KERNEL = "assay_empty_kernel"

_EMPTY_PTX = f".version 7.0\n.target sm_70\n.address_size 64\n.entry {EMPTY_KERNEL}() {{ ret; }}\n\0"
_DRIVER_API, _ON_ENTRY, _FORCED_FLUSH = 1, 0, 1
_KERNEL = 10
_TRANSFERS = {1: "Memcpy", 2: "Memset"}
_BUFFER_BYTES = 1 << 20


class _CallbackData(ctypes.Structure):
    _fields_ = (
        ("site", c_uint32),
        ("function_name", c_char_p),
        ("parameters", c_void_p),
        ("unused", c_uint64 * 5),
        ("correlation", c_uint32),
    )


class _ActivityRecord(ctypes.Structure):
    """All versions of these records have their fields here. A copy's has only its kind and its times."""

    _fields_ = (
        ("kind", c_uint32),
        ("cache_settings", c_uint16),
        ("registers", c_uint16),
        ("unused", c_uint32 * 2),
        ("start", c_uint64),
        ("end", c_uint64),
        ("completion_and_stream", c_uint32 * 5),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("memory_sizes", c_uint32 * 4),
        ("correlation", c_uint32),
        ("grid_id", c_uint64),
        ("name", c_char_p),
    )


class _Config(ctypes.Structure):
    _fields_ = (
        ("grid_and_block", c_uint32 * 6),
        ("shared_bytes", c_uint32),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint32),
    )


class _CooperativeLaunch(ctypes.Structure):
    _fields_ = (
        ("function", c_void_p),
        ("grid_and_block", c_uint32 * 6),
        ("shared_bytes", c_uint32),
        ("stream", c_void_p),
        ("arguments", c_void_p),
    )


class _PlainLaunch(_CooperativeLaunch):
    _fields_ = (("extra", c_void_p),)  # type: ignore[assignment]


class _ConfiguredLaunch(ctypes.Structure):
    _fields_ = (
        ("config", POINTER(_Config)),
        ("function", c_void_p),
        ("arguments", c_void_p),
        ("extra", c_void_p),
    )


# The driver's launch functions, each also for per-thread default streams.
_LAUNCHES: dict[int, Any] = {
    **dict.fromkeys((307, 442), _PlainLaunch),
    **dict.fromkeys((477, 478), _CooperativeLaunch),
    **dict.fromkeys((652, 653), _ConfiguredLaunch),
}
_ONE_THREAD = (c_uint32 * 6)(*[1] * 6)


@dataclass(frozen=True)
class Launch:
    correlation: int
    """Its activity has the same number."""
    parameters: Any


@dataclass(frozen=True)
class Activity:
    name: str
    time_ns: int
    correlation: int | None
    """None for a copy or a fill."""
    blocks: int = 0
    threads: int = 0
    registers: int = 0


class Cupti:
    def __init__(self) -> None:
        """Raises MachineError, as `recording` does, if CUPTI is missing or in use."""
        try:
            self._library = ctypes.CDLL(f"libcupti.so.{(torch.version.cuda or '').partition('.')[0]}")
        except OSError as error:
            raise MachineError(str(error)) from None
        self._buffers: dict[int, object] = {}
        self._configs: list[_Config] = []
        self._activities: list[Activity] = []
        self._on_launch: Callable[[Launch], None] = lambda _: None
        size = POINTER(c_size_t)
        self._callbacks = (
            ctypes.CFUNCTYPE(None, POINTER(c_void_p), size, size)(self._provide_buffer),
            ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_void_p, c_size_t, c_size_t)(self._read_buffer),
        )
        self._api_callback = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_uint32, POINTER(_CallbackData))(
            self._on_api_call
        )
        self._subscriber = c_void_p()
        self._call("cuptiSubscribe", ctypes.byref(self._subscriber), self._api_callback, None)
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)

    @contextmanager
    def recording(self, on_launch: Callable[[Launch], None]) -> Iterator[list[Activity]]:
        """The list is filled on exit. `on_launch` runs in the thread that launches."""
        self._activities, self._on_launch = [], on_launch
        self._switch(on=True)
        try:
            yield self._activities
            torch.cuda.synchronize()
            self._call("cuptiActivityFlushAll", _FORCED_FLUSH)
        finally:
            self._switch(on=False)
            self._configs.clear()

    def make_empty(self, launch: Launch, empty_kernel: int) -> None:
        """The driver reads a launch's parameters after the callback."""
        parameters = shape = launch.parameters
        parameters.function, parameters.arguments, parameters.extra = empty_kernel, None, None
        if isinstance(parameters, _ConfiguredLaunch):  # the caller may use its configuration again
            self._configs.append(shape := _Config(stream=parameters.config.contents.stream))
            parameters.config = ctypes.pointer(shape)
        shape.grid_and_block, shape.shared_bytes = _ONE_THREAD, 0

    def _switch(self, *, on: bool) -> None:
        for number in _LAUNCHES:
            self._call("cuptiEnableCallback", int(on), self._subscriber, _DRIVER_API, number)
        for kind in (_KERNEL, *_TRANSFERS):
            self._call("cuptiActivityEnable" if on else "cuptiActivityDisable", kind)

    def _call(self, name: str, *arguments: object) -> None:
        if error := getattr(self._library, name)(*arguments):
            raise MachineError(f"{name} gives error {error}")

    def _on_api_call(self, _: object, domain: int, number: int, pointer: Any) -> None:
        if domain == _DRIVER_API and (data := pointer.contents).site == _ON_ENTRY:
            self._on_launch(Launch(data.correlation, _LAUNCHES[number].from_address(data.parameters)))

    def _provide_buffer(self, address: Any, size: Any, most_records: Any) -> None:
        buffer = (c_uint64 * (_BUFFER_BYTES // 8))()
        self._buffers[ctypes.addressof(buffer)] = buffer
        address[0], size[0], most_records[0] = ctypes.addressof(buffer), _BUFFER_BYTES, 0

    def _read_buffer(self, context: object, stream: int, address: int, size: int, used: int) -> None:
        pointer = POINTER(_ActivityRecord)()
        while not self._library.cuptiActivityGetNextRecord(
            c_void_p(address), c_size_t(used), ctypes.byref(pointer)
        ):
            record = pointer.contents
            if record.kind == _KERNEL:
                name = _demangled(record.name or b"")
                sizes = math.prod(record.grid), math.prod(record.block), record.registers
                self._activities.append(Activity(name, record.end - record.start, record.correlation, *sizes))
            elif record.kind in _TRANSFERS:
                self._activities.append(Activity(_TRANSFERS[record.kind], record.end - record.start, None))
        del self._buffers[address]


def load_empty_kernel() -> int:
    error, module = driver.cuModuleLoadData(_EMPTY_PTX.encode())
    if not error:
        error, function = driver.cuModuleGetFunction(module, EMPTY_KERNEL.encode())
    if error:
        raise MachineError(f"An empty kernel does not load ({error})")
    return int(function)


def local_bytes(launch: Launch) -> int | None:
    """Of each thread. Ask during the launch's callback, since its module may be unloaded later."""
    wanted = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
    handle = launch.parameters.function
    error, size = driver.cuFuncGetAttribute(wanted, driver.CUfunction(handle))
    if error:  # the runtime launches a CUkernel in a CUfunction's place
        error, size = driver.cuKernelGetAttribute(wanted, driver.CUkernel(handle), driver.CUdevice(0))
    return None if error else int(size)


@functools.cache
def _demangled(name: bytes) -> str:
    text = name.decode(errors="replace")
    return str(torch._C._demangle(text)) if text.startswith("_Z") else text
