"""The programs that run in the sandbox, with the candidate."""

import base64
import os
from pathlib import Path

import torch

from assay import pytree
from assay.formats import sealed
from assay.judging.worker.standalone import LoadedProblem, load_problem
from assay.memory.placement import copies
from assay.profiling.launches import launches
from assay.profiling.machine_code import MachineCode
from assay.profiling.record import Measured, Roofline
from assay.roof.counting import WorkCounter
from assay.roof.limits import product_type
from assay.roof.peaks import Peaks
from assay.roof.work import Work
from assay.targets import open_target

_WARM_CALLS = 3
_TYPE_NAMES = {"fp64": "float64", "fp32": "float32", "fp16": "float16", "bf16": "bfloat16", "fp8": "float8"}


def measure(result_file: str, cuobjdump: str | None, *, ptx: bool, sass: bool) -> None:
    loaded = load_problem()
    target = open_target(loaded.request.target)
    os.environ["TRITON_CACHE_DIR"] = str(cache := Path("triton").absolute())
    # First, while the candidate cannot have changed torch.
    stated_flops = loaded.program.flops(loaded.workload)
    work, device = _work_of_reference(loaded).with_stated(stated_flops), Peaks(target)
    arithmetic = device.available(product_type(work))
    traffic, flops, peaks = work.bytes, work.flops, (device.bytes_per_s(), device.flops_per_s(arithmetic))
    call = loaded.candidate()
    for _ in range(_WARM_CALLS):
        call()
    code = MachineCode(cuobjdump, _libraries(loaded), cache)
    kernels = launches(call, target, code.local_bytes())
    time_ns = sum(kernel.time_ns for kernel in kernels)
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
            peak_dtype=_TYPE_NAMES.get(arithmetic, arithmetic),
            uncounted=work.uncounted,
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


def _work_of_reference(loaded: LoadedProblem) -> Work:
    instance, tensors = loaded.reference(), copies(loaded.tensors)
    counter = WorkCounter(tensors, instance.module)
    with torch.no_grad(), counter:
        results = instance.call(pytree.unflatten(loaded.tree_spec, tensors), backward=False)
    return counter.work(tensor for _, tensor in results)


def _libraries(loaded: LoadedProblem) -> list[Path]:
    if loaded.request.candidate.language == sealed.LANGUAGE:
        files = {Path(Path(name).name): text for name, text in loaded.request.candidate.companions.items()}
        for path, encoded in files.items():
            path.write_bytes(base64.b64decode(encoded))
        return [path for path in files if path.suffix == ".so"]
    return [
        loaded.workdir / reply.libraries[-1]
        for build, reply in loaded.request.builds
        if build.with_cuda and reply.libraries
    ]
