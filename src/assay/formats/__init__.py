"""Other tools' files. A format is a reader, which imports no torch, and a program, which runs in workers."""

import os
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from assay.errors import UsageError
from assay.formats.callables import manifest
from assay.formats.candidates import open_candidate as open_candidate
from assay.formats.cfunction import library
from assay.formats.cfunction import reader as cfunction
from assay.formats.flashinfer_trace import reader as flashinfer_trace
from assay.formats.gpumode import reader as gpumode
from assay.formats.kernelbench import reader as kernelbench
from assay.formats.kernelbench_com import reader as kernelbench_com
from assay.formats.plain import reader as plain
from assay.formats.reading import InputFile, ProblemOptions, Unjudgeable
from assay.formats.sources import is_present, read_source
from assay.formats.tensara import reader as tensara
from assay.problem import Problem, Source

if TYPE_CHECKING:
    from assay.formats.program import LoadContext, Program


@dataclass(frozen=True)
class Format:
    title: str
    recognises: Callable[[Source], bool]
    read: Callable[[InputFile, InputFile, ProblemOptions], tuple[Problem, Source]]
    program: str | None
    """None for a problem that no worker runs."""
    reference_as_candidate: Callable[[Problem], tuple[str, str]]
    """The reference's own text, and what must follow it to make it a candidate."""
    entry_names: Callable[[Source], Sequence[str]]
    """Of what is called in a Python candidate."""
    main_file: str = "problem.py"
    """What a problem's folder stands for."""
    upstream_seed: int = 0
    """With which its own benchmark constructs the models."""
    why_unjudgeable: Callable[[Problem, Source, str], Unjudgeable | None] = (
        lambda problem, candidate, target: None
    )
    for_candidate: Callable[[Problem], Problem] = lambda problem: problem
    """As much of the problem as the candidate's process may have."""
    withheld: Callable[[Problem, Path], list[Path]] = lambda problem, path: []
    """The files of the problem at this path that no candidate may read."""
    loads_weights: bool = False
    """Its benchmark always gives the candidate the reference's `state_dict`."""


FORMATS = {
    cfunction.NAME: Format(
        "a C function with `#pragma assay`",
        cfunction.recognises,
        cfunction.read,
        None,
        lambda problem: (problem.source.text, ""),
        lambda _: [],
    ),
    flashinfer_trace.NAME: Format(
        "SOL-ExecBench, FlashInfer-Bench",
        flashinfer_trace.recognises,
        flashinfer_trace.read,
        "assay.formats.flashinfer_trace.program:TraceSetProgram",
        flashinfer_trace.reference_as_candidate,
        flashinfer_trace.entry_names,
        main_file="definition.json",
        why_unjudgeable=flashinfer_trace.why_unjudgeable,
        withheld=flashinfer_trace.withheld,
    ),
    tensara.NAME: Format(
        "Tensara",
        tensara.recognises,
        tensara.read,
        "assay.formats.tensara.program:TensaraProgram",
        tensara.reference_as_candidate,
        lambda _: ["solution"],
        main_file="def.py",
        why_unjudgeable=tensara.why_unjudgeable,
    ),
    kernelbench_com.NAME: Format(
        "kernelbench.com",
        kernelbench_com.recognises,
        kernelbench_com.read,
        "assay.formats.kernelbench_com.program:KernelBenchComProgram",
        lambda problem: (problem.source.text, "\n"),
        lambda _: ["Model", "run"],
        main_file=kernelbench_com.SETTINGS,
        upstream_seed=kernelbench.SEED,
        loads_weights=True,
    ),
    gpumode.NAME: Format(
        "GPU MODE",
        gpumode.recognises,
        gpumode.read,
        "assay.formats.gpumode.program:GpuModeProgram",
        gpumode.reference_as_candidate,
        lambda _: ["custom_kernel", "cross_entropy_forward", "cross_entropy_backward"],
        main_file="task.yml",
        why_unjudgeable=gpumode.why_unjudgeable,
        for_candidate=gpumode.for_candidate,
        withheld=gpumode.withheld,
    ),
    plain.NAME: Format(
        "a Python file with `reference` and `inputs`",
        plain.recognises,
        plain.read,
        "assay.formats.plain.program:PlainProgram",
        lambda problem: (problem.source.text, "\nkernel = reference\n"),
        lambda _: ["kernel"],
        for_candidate=manifest.for_candidate,
    ),
    kernelbench.NAME: Format(
        "KernelBench",
        kernelbench.recognises,
        kernelbench.read,
        "assay.formats.kernelbench.program:KernelBenchProgram",
        lambda problem: (problem.source.text, "\nModelNew = Model\n"),
        lambda _: ["ModelNew"],
        upstream_seed=kernelbench.SEED,
    ),
}


def open_problem(path: Path) -> InputFile:
    """Where there is no such file, its name may be an id of the library."""
    if not path.suffix and not os.path.lexists(path):
        if source := library.find(path.name):
            return InputFile(source)
        if hint := library.hint(path.name):
            raise UsageError(f"There is no problem {path}.{hint}")
    path = kernelbench_com.main_file(path)
    if is_present(path, folder=True):
        names = list(dict.fromkeys(known.main_file for known in FORMATS.values()))
        if not (inside := [path / name for name in names if is_present(path / name)]):
            raise UsageError(f"The problem {path} is a folder, and holds none of {', '.join(names)}.")
        path = inside[0]
    return InputFile(read_source(path, "problem"), path)


def read_problem(problem: InputFile, candidate: InputFile, options: ProblemOptions) -> tuple[Problem, Source]:
    for known in FORMATS.values():
        if known.recognises(problem.source):
            return known.read(problem, candidate, options)
    name, other = problem.source.name, candidate.source.name
    if problem.path and any(known.recognises(candidate.source) for known in FORMATS.values()):
        raise UsageError(f"{name} is not a problem, and {other} may be one. Give the problem first.")
    titles = ", ".join(known.title for known in FORMATS.values())
    raise UsageError(f"{name} is not a problem in a format that Assay reads ({titles}).")


def load_program(problem: Problem, load_context: "LoadContext") -> "Program":
    """Runs the problem's code: never call this in the coordinator."""
    program: Program = pkgutil.resolve_name(FORMATS[problem.format].program or "")(problem, load_context)
    return program
