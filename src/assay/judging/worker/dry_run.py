"""Calls a candidate on tensors without data, so that its kernels are compiled before it gets the device.

Nothing here decides a verdict. Whatever goes wrong only leaves the compiling for later.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map, tree_map_only

from assay.building.jit import watcher
from assay.formats import load_program
from assay.formats.program import LoadContext
from assay.judging.protocol import codec
from assay.judging.protocol.worker import Done, DryRun, Load, Reply
from assay.judging.runtime import exceptions
from assay.languages import all_languages
from assay.sandbox.channel import Channel

_GPU = torch.device("cuda", 0)
_NO_DATA = torch.device("meta")


def serve(coordinator_descriptor: int, request_descriptor: int) -> None:
    requests = Channel(request_descriptor)
    request = DryRun.model_validate_json(requests.receive(limit=codec.LARGE_MESSAGE_BYTES).payload)
    major, minor = map(int, request.architecture.split("."))
    reply: Reply = Done()
    try:
        watcher.install(functools.partial(codec.send, Channel(coordinator_descriptor)))
        _pretend_to_have_a_gpu(major, minor, request.multiprocessors)
        for start in filter(None, (each.start_dry_run for each in all_languages().values())):
            start(10 * major + minor)
        with _NO_DATA, _AsIfOnTheGpu():
            _call_on_each_workload(request.load)
    except BaseException as error:  # noqa: BLE001 - the code being judged may raise anything
        reply = exceptions.describe(error, None, Path.cwd())
    codec.send(requests, reply)


def _call_on_each_workload(load: Load) -> None:
    assert load.candidate
    torch.set_num_threads(1)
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
        if function is torch.device:
            return function(*args, **kwargs or {})
        args, kwargs = tree_map(_instead_of_the_gpu, (args, kwargs or {}))
        result = function(*args, **kwargs)
        if getattr(function, "__self__", None) is torch.Tensor.is_cuda:
            return args[0].is_meta
        return _GPU if isinstance(result, torch.device) and result == _NO_DATA else result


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
        "set_device": None,
        "synchronize": None,
        "device": nullcontext(),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    torch.Generator = Generator  # type: ignore[misc]
