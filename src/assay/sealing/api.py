"""`assay.seal`, and the verdicts on a sealed folder."""

import os
import platform
from collections.abc import Callable
from pathlib import Path

from assay.building.request import BuildRequest
from assay.building.toolchain import Toolchain
from assay.errors import MachineError, UsageError
from assay.formats import read_files, sealed
from assay.formats.flashinfer_trace import reader
from assay.formats.flashinfer_trace.build_rules import UnbuildableSolution, build_request
from assay.formats.flashinfer_trace.definition import ProblemDetails
from assay.formats.flashinfer_trace.solution import Solution, Spec
from assay.formats.reading import ProblemOptions
from assay.formats.sources import is_present
from assay.judging.api import judge_job
from assay.judging.job import Job
from assay.judging.options import Options, Procedure
from assay.problem import Source
from assay.sealing import flags, folder
from assay.sealing.compiling import compile_sealed
from assay.targets.gpus import visible_gpus
from assay.verdict import Part, Verdict


class Sealed(Part):
    path: str
    size: int
    sha256: str
    torch: str
    architectures: tuple[str, ...]
    flags: tuple[str, ...]
    """nvcc's, or the C++ compiler's for a solution without CUDA."""
    ldflags: tuple[str, ...]


def seal(
    solution: str | os.PathLike[str],
    *,
    problem: str | os.PathLike[str],
    out: str | os.PathLike[str],
    arch: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> Sealed:
    """Compile a C++ or CUDA solution into a folder that holds no source. docs/seal.md describes it.

    Raises UsageError for a wrong option or file, and another AssayError if it cannot be built.
    """
    stated, source = read_files(Path(problem), Path(solution), ProblemOptions())
    if stated.format != reader.NAME:
        raise UsageError("Only a solution to a SOL-ExecBench or FlashInfer-Bench definition can be sealed.")
    written = Solution.of(source)
    if not source.is_compiled or written.spec.chosen_binding != "torch":
        raise UsageError(
            f"{solution} is not C++ or CUDA source with the torch binding, so it cannot be sealed."
        )
    folder.check_destination(Path(out))
    request, architectures = _request(source, written.spec, arch)
    if lacking := reader.lacks(source):
        raise MachineError(lacking)
    toolchain = Toolchain.discover()
    binary = compile_sealed(request, toolchain, progress or (lambda _: None))
    manifest = folder.write(
        Path(out),
        binary,
        stated,
        lambda hashes: sealed.Manifest(
            schema=1,
            name=written.name,
            spec=Spec(
                languages=["cuda_cpp"],
                entry_point=f"sealed.cpp::{written.spec.function}",
                destination_passing_style=written.spec.destination_passing_style,
            ),
            definition_sha256=sealed.definition_sha256(
                ProblemDetails.model_validate_json(stated.details).definition
            ),
            files=hashes,
            torch=toolchain.torch_version,
            cuda=toolchain.describe()["nvcc"] if request.with_cuda else None,
            python=sealed.python_abi(),
            machine=platform.machine(),
            architectures=architectures,
            cflags=list(request.cflags),
            cuda_cflags=list(request.cuda_cflags),
            ldflags=list(request.ldflags),
        ),
    )
    return Sealed(
        path=str(Path(out, sealed.BINARY).absolute()),
        size=len(binary),
        sha256=manifest.files[sealed.BINARY],
        torch=manifest.torch,
        architectures=tuple(architectures),
        flags=request.cuda_cflags if request.with_cuda else request.cflags,
        ldflags=request.ldflags,
    )


def job_for(directory: Path, options: Options, seed: str | None = None) -> Job:
    """A sealed folder is both the problem and the candidate."""
    if not is_present(directory / sealed.MANIFEST):
        raise UsageError(f"{directory} is not a sealed folder: it has no {sealed.MANIFEST}.")
    job = Job.from_files(directory, directory, options, seed)
    if options.target == "auto" and not sealed.Manifest.model_validate_json(job.candidate.text).architectures:
        return job.model_copy(update={"options": options.model_copy(update={"target": "cpu"})})
    return job


def judge_sealed(
    directory: Path,
    procedure: Procedure,
    *,
    options: Options,
    seed: str | None,
    progress: Callable[[str], None],
) -> Verdict:
    return judge_job(job_for(directory, options, seed).model_copy(update={"procedure": procedure}), progress)


def _request(source: Source, spec: Spec, arch: str | None) -> tuple[BuildRequest, list[str]]:
    try:
        request = build_request(source)
    except UnbuildableSolution as error:
        raise UsageError(str(error)) from None
    in_flags, others = flags.split_architectures(request.cuda_cflags)
    local = next((gpu.architecture for gpu in visible_gpus()), None)
    chosen = flags.choose_architectures(arch, in_flags, spec.target_hardware, local)
    if not request.with_cuda:
        return request, []
    return request.model_copy(update={"cuda_cflags": (*flags.machine_code_flags(chosen), *others)}), chosen
