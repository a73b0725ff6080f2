"""Compiles each kind of solution, and describes it in a manifest."""

import platform
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from assay.building.toolchain import Toolchain
from assay.context import RunContext
from assay.errors import MachineError, UsageError
from assay.formats import FORMATS, sealed
from assay.formats.constants import assignments
from assay.formats.fingerprint import fingerprint
from assay.formats.flashinfer_trace import reader
from assay.formats.flashinfer_trace.build_rules import UnbuildableSolution, build_request
from assay.formats.flashinfer_trace.definition import ProblemDetails
from assay.formats.flashinfer_trace.solution import Solution, Spec
from assay.formats.kernelbench import reader as kernelbench
from assay.formats.sources import parse_python
from assay.judging.job import Job
from assay.sealing import extensions, flags
from assay.sealing.compiling import Compiled, compile_sealed
from assay.sealing.wrapper import Wrapper, constants_read


def seal_solution(job: Job, asked: Sequence[str], context: RunContext) -> tuple[Compiled, sealed.Manifest]:
    """In SOL-ExecBench's format."""
    source, written = job.candidate, Solution.of(job.candidate)
    if not source.is_compiled or written.spec.chosen_binding != "torch":
        raise UsageError(
            f"{job.paths[1]} is not C++ or CUDA source with the torch binding, so it cannot be sealed."
        )
    try:
        request = build_request(source).model_copy(update={"arch_list": ""})  # its hardware says that
    except UnbuildableSolution as error:
        raise UsageError(str(error)) from None
    if lacking := reader.lacks(source):
        raise MachineError(lacking)
    request, architectures = flags.for_machine_code(request, asked, written.spec.target_hardware)
    compiled = Compiled(architectures=architectures)
    compiled.add(sealed.BINARY, request, compile_sealed(request, context.progress))
    return compiled, sealed.Manifest(
        schema=1,
        name=written.name,
        spec=Spec(
            languages=["cuda_cpp"],
            entry_point=f"sealed.cpp::{written.spec.function}",
            destination_passing_style=written.spec.destination_passing_style,
        ),
        definition_sha256=sealed.definition_sha256(
            ProblemDetails.model_validate_json(job.problem.details).definition
        ),
        **_about_the_build(compiled),
    )


def seal_python(job: Job, asked: Sequence[str], context: RunContext) -> tuple[Compiled, sealed.Manifest]:
    """A file that builds its extensions with torch's `load_inline` or `load`."""
    try:
        wrapper = Wrapper(job.candidate, FORMATS[job.problem.format].entry_names(job.candidate))
        bytecode, constants = wrapper.bytecode(), _constants(job)
    except (RecursionError, MemoryError):
        raise UsageError(f"{job.candidate.name} is nested too deeply to be sealed.") from None
    compiled = extensions.compile_extensions(job, wrapper, asked, context)
    compiled.add(sealed.WRAPPER, None, bytecode)
    manifest = sealed.WrapperManifest.model_validate(
        {
            "schema": 2,
            "name": Path(job.candidate.name).stem,
            "spec": None,
            "definition_sha256": fingerprint(job.problem),
            "extensions": {each.name: each.kind for each in compiled.requests.values()},
            "constants": constants,
            **_about_the_build(compiled),
        }
    )
    context.progress("Loading it without its source")
    extensions.check_loads(job, sealed.as_source(manifest, compiled.files), context)
    return compiled, manifest


def _constants(job: Job) -> list[str]:
    """Only a KernelBench solution sees those of its problem."""
    module = parse_python(job.problem.source.text) if job.problem.format == kernelbench.NAME else None
    return constants_read(job.candidate, assignments(module)) if module else []


def _about_the_build(compiled: Compiled) -> dict[str, Any]:
    toolchain, requests = Toolchain.discover(), compiled.requests.values()
    return {
        "files": {},
        "torch": toolchain.torch_version,
        "cuda": toolchain.describe()["nvcc"] if compiled.architectures else None,
        "python": sealed.python_abi(),
        "machine": platform.machine(),
        "architectures": compiled.architectures,
        **{
            kind: [flag for request in requests for flag in getattr(request, kind)]
            for kind in ("cflags", "cuda_cflags", "ldflags")
        },
    }
