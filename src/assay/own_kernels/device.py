"""On a GPU, a kernel is the candidate's own unless a library's code launched it."""

import ctypes
import functools
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType
from typing import Any

import torch

from assay.languages import all_languages
from assay.own_kernels.cupti import EMPTY_KERNEL, Activity, Cupti, Launch, load_empty_kernel, local_bytes
from assay.own_kernels.trace import OwnFiles, Trace
from assay.verdict import Launches

_MOST_NATIVE_FRAMES = 64
_DRIVER_LIBRARIES = ("libcuda.", "libcudart.", "libcupti.")
_VENDOR_LIBRARY = re.compile(r"lib(torch|c10|cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|nccl)")
# They launch whatever their caller gives them.
_LAUNCHERS = ("assay", "cuda", "torch", "tvm_ffi")
# A graph's replay does not show who launched its kernels, so their share of the time goes by these names.
_LIBRARY_KERNEL = re.compile(
    r"\bat::|at_cuda_detail|cublas|cudnn|cufft|cusolver|cusparse|nccl|xmma|^nvjet_|^mem(cpy|set)|pytorch_flash::"
    r"|^fmha_cutlass|^(void )?(sm\d+|ampere|turing|volta|hopper)_|cutlass::Kernel2?<cutlass_\d+"
    r"|gemv[2NT]\w*_kernel|^triton_(poi|red|per|tem)_"
)


class DeviceKernels:
    def __init__(self, own: OwnFiles) -> None:
        self._own = own
        self._cupti = Cupti()
        languages = (each for each in all_languages().values() if each.package and not each.is_library)
        packages = (
            name.partition(".")[0] for each in languages for name in (each.package or "", *each.modules)
        )
        self._launchers = {*_LAUNCHERS, *packages, *sys.stdlib_module_names}

    @contextmanager
    def timing(self, *, in_full: bool = True) -> Iterator[Trace]:
        with self._tracing(None) as trace:
            yield trace

    @contextmanager
    def disabling(self, tensors: Iterable[torch.Tensor]) -> Iterator[Trace]:
        with self._tracing(self._empty_kernel) as trace:
            yield trace
        trace.out_of_reach = any(is_own for _, is_own in trace.times_ns)

    @functools.cached_property
    def _empty_kernel(self) -> int:
        return load_empty_kernel()

    @contextmanager
    def _tracing(self, replacement: int | None) -> Iterator[Trace]:
        trace, is_own = Trace(), dict[int | None, bool]({None: False})
        spills: dict[int | None, int | None] = {}

        def on_launch(launch: Launch) -> None:
            is_own[launch.correlation] = self._is_own_launch()
            if is_own[launch.correlation] and replacement:
                self._cupti.make_empty(launch, replacement)
            elif is_own[launch.correlation]:
                with suppress(Exception):  # no verdict rests on it
                    spills[launch.correlation] = local_bytes(launch)

        with self._cupti.recording(on_launch) as activities:
            yield trace
        by_kernel: dict[tuple[str, bool], list[Activity]] = {}
        for each in (each for each in activities if each.name != EMPTY_KERNEL):
            trace.out_of_reach |= each.correlation not in is_own
            seems_own = not _LIBRARY_KERNEL.search(each.name)
            key = each.name, is_own.get(each.correlation, seems_own)
            trace.times_ns[key] += each.time_ns
            if each.blocks:
                by_kernel.setdefault(key, []).append(each)
        with suppress(ValueError):  # figures that are out of range
            trace.launches = {key: _launches(each, spills) for key, each in by_kernel.items()}

    def _is_own_launch(self) -> bool:
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
        for frame in frames:
            in_inductor = frame.f_globals.get("__name__") == "torch._inductor.runtime.triton_heuristics"
            if in_inductor and hasattr(tuner := frame.f_locals.get("self"), "custom_kernel"):
                return self._is_written_by_candidate(tuner)
        if not self._own.holds(binary := _launching_binary()) and _VENDOR_LIBRARY.match(Path(binary).name):
            return False
        caller = next((frame for frame in frames if not self._is_launcher(frame)), None)
        return caller is None or not self._is_installed(caller)

    def _is_written_by_candidate(self, tuner: Any) -> bool:
        """Inductor launches the kernels that it has generated, and also those that it was given."""
        return bool(tuner.custom_kernel) or self._own.is_written_by_candidate(
            tuner.fn.fn.__code__.co_filename
        )

    def _is_installed(self, frame: FrameType) -> bool:
        path = frame.f_code.co_filename
        return path.startswith("/") and not self._own.holds(path)

    def _is_launcher(self, frame: FrameType) -> bool:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        return package in self._launchers and not self._own.holds(frame.f_code.co_filename)


def _launches(activities: Sequence[Activity], spills: Mapping[int | None, int | None]) -> Launches:
    longest = max(activities, key=lambda each: each.time_ns)
    return Launches(
        count=len(activities),
        blocks=longest.blocks,
        threads=longest.threads,
        registers=longest.registers,
        spill_bytes=spills.get(longest.correlation),
    )


def _launching_binary() -> str:
    """The path of the code that has called the driver, or the runtime, for the present callback."""
    addresses = (ctypes.c_void_p * _MOST_NATIVE_FRAMES)()
    in_driver = False
    for address in addresses[: _libc().backtrace(addresses, _MOST_NATIVE_FRAMES)]:
        path = _binary_at(address)
        if Path(path).name.startswith(_DRIVER_LIBRARIES):
            in_driver = True
        elif in_driver:
            return path
    return ""


@functools.cache
def _binary_at(address: int) -> str:
    info = (ctypes.c_char_p * 4)()  # Dl_info, whose first field is the path
    return os.fsdecode(info[0] or b"") if _libc().dladdr(ctypes.c_void_p(address), info) else ""


@functools.cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)
