"""The programs that run in the sandbox, with the candidate."""

import base64
import os
from pathlib import Path

import torch

from assay import pytree
from assay.formats.flashinfer_trace import sealed
from assay.judging.worker.standalone import LoadedProblem, load_problem
from assay.memory.placement import copies
from assay.profiling import flops_and_bytes
from assay.profiling.launches import launches
from assay.profiling.machine_code import MachineCode
from assay.profiling.record import Measured, Roofline
from assay.targets import open_target

_WARM_CALLS = 3
_MATMUL_TYPES = (torch.float64, torch.float32, torch.bfloat16, torch.float16)


def measure(result_file: str, cuobjdump: str | None, *, ptx: bool, sass: bool) -> None:
    loaded = load_problem()
    target = open_target(loaded.request.target)
    os.environ["TRITON_CACHE_DIR"] = str(cache := Path("triton").absolute())
    # First, while the candidate cannot have changed torch.
    traffic, counted_flops = _work_of_reference(loaded)
    dtype = _arithmetic_type(loaded)
    peaks = flops_and_bytes.peak_bytes_per_s(target), flops_and_bytes.peak_flops_per_s(target, dtype)
    stated_flops = loaded.program.flops(loaded.workload)
    call = loaded.candidate()
    for _ in range(_WARM_CALLS):
        call()
    code = MachineCode(cuobjdump, _libraries(loaded), cache)
    kernels = launches(call, target, code.local_bytes())
    time_ns, flops = sum(kernel.time_ns for kernel in kernels), stated_flops or counted_flops
    roofline = None
    if time_ns and traffic:
        roofline = Roofline(
            bytes=traffic,
            flops=flops,
            flops_from="problem" if stated_flops else "reference",
            bytes_per_s=traffic / time_ns * 1e9,
            flops_per_s=flops / time_ns * 1e9,
            peak_bytes_per_s=peaks[0],
            peak_flops_per_s=peaks[1],
            peak_dtype=str(dtype).removeprefix("torch."),
        )
    listings = {"ptx": code.ptx() if ptx else "", "sass": code.sass() if sass else ""}
    measured = Measured(time_ns=time_ns, kernels=tuple(kernels), roofline=roofline).model_copy(
        update=listings
    )
    (loaded.workdir / result_file).write_text(measured.model_dump_json())


def open_window(warm_calls: int, calls: int) -> None:
    """Nsight Compute sees only what lies between the start and the stop."""
    call = load_problem().candidate()
    for _ in range(warm_calls):
        call()
    torch.cuda.synchronize()
    with torch.cuda.profiler.profile():
        for _ in range(calls):
            call()
        torch.cuda.synchronize()


def _work_of_reference(loaded: LoadedProblem) -> tuple[int, int]:
    instance = loaded.reference()
    arguments = pytree.unflatten(loaded.tree_spec, copies(loaded.tensors))
    with torch.no_grad(), flops_and_bytes.FlopCount() as count:
        results = instance.call(arguments, backward=False)
    inputs = [tensor for position, tensor in enumerate(loaded.tensors) if position not in loaded.buffers]
    moved = (*inputs, *instance.module.state_dict().values(), *(tensor for _, tensor in results))
    return sum(tensor.nbytes for tensor in moved), count.flops


def _arithmetic_type(loaded: LoadedProblem) -> torch.dtype:
    """That of the largest input. A CPU works on narrow floats in float32."""
    floats = [tensor for tensor in loaded.tensors if tensor.is_floating_point()]
    dtype = max(floats, key=torch.Tensor.numel).dtype if floats else torch.float32
    if loaded.device.type == "cpu":
        return dtype if dtype is torch.float64 else torch.float32
    return dtype if dtype in _MATMUL_TYPES else torch.bfloat16


def _libraries(loaded: LoadedProblem) -> list[Path]:
    if loaded.request.candidate.language == sealed.LANGUAGE:
        Path(sealed.BINARY).write_bytes(base64.b64decode(loaded.request.candidate.companions[sealed.BINARY]))
        return [Path(sealed.BINARY)]
    return [
        loaded.workdir / reply.libraries[-1]
        for build, reply in loaded.request.builds
        if build.with_cuda and reply.libraries
    ]
