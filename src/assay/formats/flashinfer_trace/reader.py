"""Reads a definition with its workloads and a solution, without running either."""

import ast
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from assay import languages
from assay.backports import ast_parse
from assay.building import toolchain
from assay.errors import UnknownConstantError, UsageError
from assay.formats import sealed
from assay.formats.documents import parse_json, validate
from assay.formats.flashinfer_trace import locating
from assay.formats.flashinfer_trace.definition import (
    Config,
    KernelDefinition,
    ProblemDetails,
    WorkloadDetails,
    WorkloadSpec,
)
from assay.formats.flashinfer_trace.solution import Solution, read_solution
from assay.formats.reading import (
    NEEDS_GPU,
    InputFile,
    ProblemOptions,
    Unjudgeable,
    is_installed,
    select,
    with_unique_ids,
)
from assay.formats.sources import is_present, read_source
from assay.problem import Problem, Source, Workload

NAME = "traceset"
MAX_WORKLOADS = 4096
CONFIG = "config.json"

_CUTLASS_HEADER = re.compile(r"""#\s*include\s*[<"](cutlass|cute)/""")


def recognises(source: Source) -> bool:
    return source.name.endswith(".json") or source.text.lstrip().startswith('{"')


def read(problem: InputFile, candidate: InputFile, options: ProblemOptions) -> tuple[Problem, Source]:
    options.refuse("SOL-ExecBench or FlashInfer-Bench", "--precision", "--backward")
    definition = read_definition(problem)
    folder = problem.folder("A definition has its workloads in another file")
    assert problem.path
    lines = locating.workload_lines(problem.path, definition.name)
    if not 0 < len(lines) <= MAX_WORKLOADS:
        raise UsageError(f"{problem.path} has {len(lines)} workloads, and must have 1 to {MAX_WORKLOADS}.")
    is_trace = isinstance(lines[0][1], dict) and "workload" in lines[0][1]
    is_sealed = sealed.is_manifest(candidate)
    code = sealed.read_sealed(candidate) if is_sealed else read_solution(candidate, definition)
    sides = [code, *filter(None, [options.baseline])]
    for side in sides:
        sealed.check_is_for(side, sealed.definition_sha256(definition), definition.name)
    details = ProblemDetails(
        dialect="flashinfer-bench" if is_trace else "sol-execbench",
        definition=definition,
        config=_read_config(folder / CONFIG),
        passes_outputs=any(Solution.of(side).spec.destination_passing_style for side in sides),
    )
    workloads = _workloads(lines, definition, problem.path, options)
    written = {locating.WORKLOADS: "\n".join(workload.details for workload in workloads)}
    source = problem.source.model_copy(update={"companions": written})
    return Problem(format=NAME, source=source, workloads=workloads, details=details.model_dump_json()), code


def read_definition(given: InputFile) -> KernelDefinition:
    where = str(given.path or given.source.name)
    fields = parse_json(given.source.text, where)
    if isinstance(fields, dict) and "sources" in fields and "axes" not in fields:
        raise UsageError(f"{where} is a solution, not a definition. Give the problem first.")
    definition = validate(KernelDefinition, fields, where)
    try:
        body = ast_parse(definition.reference).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise UsageError(f"{where}: reference: it is not Python: {error}.") from None
    functions = {node.name for node in body if isinstance(node, ast.FunctionDef)}
    for field, name in (
        ("reference", "run"),
        ("custom_inputs_entrypoint", definition.custom_inputs_entrypoint),
    ):
        if name and name not in functions:
            raise UsageError(f"{where}: {field}: the reference has no top-level function named {name}.")
    return definition


def why_unjudgeable(problem: Problem, candidate: Source, target: str) -> Unjudgeable | None:
    if missing := lacks(candidate):
        return Unjudgeable(missing)
    names, known = Solution.of(candidate).spec.all_languages, languages.named_by(NAME)
    if target == "cpu" and (gpu_only := [name for name in names if known[name].package]):
        return Unjudgeable(NEEDS_GPU.format(gpu_only[0]))
    if target == "cpu" and candidate.language == "cuda":
        return Unjudgeable(NEEDS_GPU.format("CUDA"), can_build=True)
    return None


def reference_as_candidate(problem: Problem) -> tuple[str, str]:
    return ProblemDetails.model_validate_json(problem.details).definition.reference, "\n"


def entry_names(candidate: Source) -> list[str]:
    return [Solution.of(candidate).spec.function]


def lacks(candidate: Source) -> str:
    """What this machine needs for the solution, if anything."""
    spec, known = Solution.of(candidate).spec, languages.named_by(NAME)
    for language in spec.all_languages:
        if language not in known:
            return f"The language {language} is not supported. These are: {', '.join(known)}."
        if (package := known[language].package) and not is_installed(package):
            return f"A {language} solution needs the package {package}, which is missing."
    if not candidate.is_compiled:
        return ""
    if spec.chosen_binding not in ("torch", "tvm-ffi"):
        return f"The binding {spec.chosen_binding} is not supported. These are: torch, tvm-ffi."
    if spec.chosen_binding == "tvm-ffi" and not is_installed("tvm_ffi"):
        return "The tvm-ffi binding needs a package. Install it with `pip install 'kernel-assay[tvm-ffi]'`."
    files = candidate.companions
    uses_cutlass = "cutlass" in spec.all_languages or any(map(_CUTLASS_HEADER.search, files.values()))
    if uses_cutlass and "cutlass/cutlass.h" not in files and not toolchain.cutlass_header().is_file():
        return f"It needs CUTLASS, and {toolchain.cutlass_header()} does not exist. Set CUTLASS_DIR."
    return ""


def stored_files(problem: Problem, workload_id: str) -> list[Path]:
    chosen = [each for each in problem.workloads if each.id == workload_id and each.stored]
    details = (WorkloadDetails.model_validate_json(each.details) for each in chosen)
    return [Path(file.path) for each in details for file in each.files.values()]


def withheld(problem: Problem, path: Path) -> list[Path]:
    """The stored inputs of all workloads, also of those that are not judged."""
    found = []
    for where, line in locating.workload_lines(
        path, ProblemDetails.model_validate_json(problem.details).definition.name
    ):
        for given in validate(WorkloadSpec, line.get("workload", line), where).inputs.values():
            with suppress(ValueError):
                found += [locating.stored_path(given.path or "", path)] if given.type == "safetensors" else []
    return found


def _read_config(path: Path) -> Config:
    if not is_present(path):
        return Config()
    return validate(Config, parse_json(read_source(path, "settings").text, str(path)), str(path))


def _workloads(
    lines: list[tuple[str, Any]], definition: KernelDefinition, path: Path, options: ProblemOptions
) -> tuple[Workload, ...]:
    changes = _axis_changes(definition, options.constants)
    read = []
    for where, line in lines:
        written = line["workload"] if isinstance(line, dict) and "workload" in line else line
        spec = validate(WorkloadSpec, written, where)
        if changes:
            written = {**written, "axes": spec.axes | changes}
            spec = spec.model_copy(update={"axes": spec.axes | changes})
        _check_workload(spec, definition, where, path)
        read.append((where, WorkloadDetails(spec=spec, as_written=written)))
    workloads = with_unique_ids([Workload(id=details.spec.uuid) for _, details in read])
    by_id = {workload.id: each for workload, each in zip(workloads, read, strict=True)}
    chosen = select(workloads, options.selection)
    return tuple(_with_files(workload, *by_id[workload.id], path) for workload in chosen)


def _axis_changes(definition: KernelDefinition, constants: Mapping[str, str]) -> dict[str, int]:
    known = [name for name, axis in definition.axes.items() if axis.type != "expr"]
    for name, text in constants.items():
        if name not in known:
            raise UnknownConstantError(
                f"{definition.name} has no axis {name} to set. It has: {', '.join(known)}.", name
            )
        if not (text.isdecimal() and len(text) < 19):
            raise UsageError(f"The axis {name} must be a whole number, not {text}.")
    return {name: int(text) for name, text in constants.items()}


def _check_workload(spec: WorkloadSpec, definition: KernelDefinition, where: str, path: Path) -> None:
    for name in (name for name in definition.variable_axes() if name not in spec.axes):
        raise UsageError(f"{where}: axes.{name}: the definition has this axis, and it is given no value.")
    try:
        definition.resolve(spec.axes)
    except ValueError as error:
        raise UsageError(f"{path}: {error}, with the workload at {where}.") from None
    for name, given in spec.inputs.items():
        # Some published workloads have entries to spare. Beside a missing one, it is a slip.
        if name not in definition.inputs and definition.inputs.keys() - spec.inputs.keys():
            raise UsageError(f"{where}: inputs.{name}: the definition has no such input.")
        if given.type == "custom" and not definition.custom_inputs_entrypoint:
            raise UsageError(f"{where}: inputs.{name}: the definition has no custom_inputs_entrypoint.")


def _with_files(workload: Workload, where: str, details: WorkloadDetails, path: Path) -> Workload:
    files = {}
    for name, given in details.spec.inputs.items():
        try:
            if given.type == "safetensors":
                files[name] = locating.stored_file(given.path or "", path)
        except ValueError as error:
            raise UsageError(f"{where}: inputs.{name}.path: {error}.") from None
    text = details.model_copy(update={"files": files}).model_dump_json()
    return workload.model_copy(update={"details": text, "stored": bool(files)})
