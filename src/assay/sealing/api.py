"""`assay.seal`, and the verdicts on a sealed folder."""

import os
from collections.abc import Callable
from pathlib import Path

from assay.context import RunContext
from assay.errors import UsageError
from assay.formats import FORMATS, sealed
from assay.formats.flashinfer_trace import reader as traceset
from assay.formats.kernelbench import reader as kernelbench
from assay.formats.plain import reader as plain
from assay.formats.sources import is_present
from assay.judging.api import judge_job
from assay.judging.job import Job
from assay.judging.options import Options, Procedure
from assay.sealing import flags, folder, solutions
from assay.verdict import Part, Verdict

_SEALERS = {
    traceset.NAME: solutions.seal_solution,
    kernelbench.NAME: solutions.seal_python,
    plain.NAME: solutions.seal_python,
}


class Sealed(Part):
    """Of a solution with several extensions, it describes the first."""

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
    """Compile a solution's C++ or CUDA into a folder that holds no source. docs/seal.md describes it.

    Raises UsageError for a wrong option or file, and another AssayError if it cannot be built.
    """
    job, context = Job.from_files(problem, solution, Options.of()), RunContext.reporting_to(progress)
    if job.candidate.language == sealed.LANGUAGE:
        raise UsageError(f"{solution} is sealed already. Give the solution's source.")
    if job.problem.format not in _SEALERS:
        raise UsageError(
            f"{problem} is a problem in another format ({FORMATS[job.problem.format].title}). Only solutions "
            "in SOL-ExecBench's, FlashInfer-Bench's, KernelBench's and Assay's own format can be sealed."
        )
    architectures, problem_files = flags.asked(arch), folder.problem_files(job.problem, job.candidate)
    folder.check_destination(Path(out))
    compiled, manifest = _SEALERS[job.problem.format](job, architectures, context)
    manifest = folder.write(Path(out), {**compiled.files, **problem_files}, manifest)
    name, request = next(iter(compiled.requests.items()))
    return Sealed(
        path=str(Path(out, name).absolute()),
        size=len(compiled.files[name]),
        sha256=manifest.files[name],
        torch=manifest.torch,
        architectures=tuple(compiled.architectures),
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
