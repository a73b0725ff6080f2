"""Calls a candidate on tensors without data, so that its kernels are compiled before it gets the device.

Nothing here decides a verdict. Whatever goes wrong only leaves the compiling for later.
"""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map, tree_map_only
from torch.utils.dlpack import DLDeviceType

from assay.building.jit import watcher
from assay.formats import load_program
from assay.formats.program import LoadContext
from assay.judging.protocol import codec
from assay.judging.protocol.worker import Done, DryRun, Load, Reply
from assay.judging.runtime import exceptions, views
from assay.languages import all_languages
from assay.memory import blocks
from assay.sandbox.channel import Channel

_GPU = torch.device("cuda", 0)
_NO_DATA = torch.device("meta")
_NO_ADDRESS = 1 << 60


def serve(coordinator_descriptor: int, request_descriptor: int) -> None:
    requests = Channel(request_descriptor)
    request = DryRun.model_validate_json(requests.receive(limit=codec.JOB_MESSAGE_BYTES).payload)
    major, minor = map(int, request.architecture.split("."))
    reply: Reply = Done()
    try:
        watcher.install(functools.partial(codec.send, Channel(coordinator_descriptor)))
        _pretend_to_have_a_gpu(major, minor, request.multiprocessors)
        for start in filter(None, (all_languages()[name].start_dry_run for name in request.languages)):
            with suppress(ImportError):  # the source may only mention it
                start(10 * major + minor)
        with _NO_DATA, _AsIfOnTheGpu():
            _call_on_each_workload(request.load)
    except BaseException as error:  # noqa: BLE001 - the code being judged may raise anything
        reply = exceptions.describe(error, None, Path.cwd())
    codec.send(requests, reply)


def _call_on_each_workload(load: Load) -> None:
    assert load.candidate
    torch.set_num_threads(1)
    views.enter(load.view)
    program = load_program(load.problem, LoadContext(load.target, load.strict, build_only=True))
    program.load_candidate(load.candidate)

    def placed(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(_NO_DATA, program.cast if tensor.is_floating_point() else None)

    for number, workload in enumerate(program.workloads()):
        # The device would not reach a later workload's error before the first had passed.
        with suppress(Exception) if number else nullcontext():
            program.select_model(program.model_constants(workload))
            model = program.construct(load.init.seed, dropout=False).to(_NO_DATA, program.cast)
            with torch.no_grad():
                program.prepare(workload)
                arguments = tree_map_only(torch.Tensor, placed, list(program.draw_inputs(workload, 0)))
                program.entry_point(model)(*arguments)


class _AsIfOnTheGpu(TorchFunctionMode):
    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if function is torch.Tensor.cuda:
            return args[0].to(_NO_DATA)
        if function is torch.Tensor.item and args[0].is_meta and args[0].is_floating_point():
            return 1.0  # kernels are not specialised on floats
        if function is torch.Tensor.__dlpack__ and args[0].is_meta:
            return _capsule_on_the_gpu(args[0])
        if function is torch.device:
            return function(*args, **kwargs or {})
        args, kwargs = tree_map(_instead_of_the_gpu, (args, kwargs or {}))
        result = function(*args, **kwargs)
        if getattr(function, "__self__", None) is torch.Tensor.is_cuda:
            return args[0].is_meta
        return _GPU if isinstance(result, torch.device) and result == _NO_DATA else result


def _capsule_on_the_gpu(tensor: torch.Tensor) -> object:
    """DLPack's description of the tensor, at an address that holds nothing."""
    storage = blocks.bytes_at(_NO_ADDRESS, tensor.untyped_storage().nbytes(), torch.device("cpu"))
    placed = torch.empty(0, dtype=tensor.dtype, device="cpu")
    placed.set_(storage, int(tensor.storage_offset()), tensor.shape, tensor.stride())
    capsule = placed.__dlpack__()
    locate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = locate(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    # The device's type follows the pointer to the data.
    ctypes.c_int32.from_address(address + ctypes.sizeof(ctypes.c_void_p)).value = DLDeviceType.kDLCUDA
    return capsule


def _instead_of_the_gpu(value: object) -> object:
    return _NO_DATA if isinstance(value, str | torch.device) and str(value).startswith("cuda") else value


def _pretend_to_have_a_gpu(major: int, minor: int, multiprocessors: int) -> None:
    """Only what is known without the device. A candidate that asks for more ends its dry run."""

    class Generator(torch.Generator):
        def __new__(cls, device: object = None) -> Any:
            return super().__new__(cls)

    answers = {
        "is_available": True,
        "current_device": 0,
        "get_device_capability": (major, minor),
        "get_device_properties": SimpleNamespace(
            major=major, minor=minor, multi_processor_count=multiprocessors
        ),
        "current_stream": SimpleNamespace(cuda_stream=0),
        "set_device": None,
        "synchronize": None,
        "device": nullcontext(),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.Generator = Generator  # type: ignore[misc]
