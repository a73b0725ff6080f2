"""Writes a sealed folder: the binary, its problem, and last the manifest."""

import hashlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from assay.errors import UsageError
from assay.formats import sealed
from assay.formats.flashinfer_trace import locating
from assay.formats.flashinfer_trace.definition import Config, ProblemDetails, WorkloadDetails
from assay.formats.flashinfer_trace.reader import CONFIG
from assay.problem import Problem
from assay.storage.files import replace_file, replace_json, writing


def check_destination(out: Path) -> None:
    try:
        if out.exists() and any(out.iterdir()) and not (out / sealed.BINARY).is_file():
            raise UsageError(
                f"{out} holds other files. Choose an empty folder, or one that was sealed before."
            )
    except OSError as error:
        raise UsageError(f"Cannot use the folder {out}: {error.strerror}.") from None


def write(
    out: Path, binary: bytes, problem: Problem, manifest_for: Callable[[dict[str, str]], sealed.Manifest]
) -> sealed.Manifest:
    hashes = {}
    for name, content in {sealed.BINARY: binary, **_problem_files(problem)}.items():
        # Replaced and not overwritten, since a running judge may have the old file open.
        replace_file(out / name, _chunks(content) if isinstance(content, Path) else [content])
        with writing(out / name), (out / name).open("rb") as file:
            hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    manifest = manifest_for(hashes)
    replace_json(out / sealed.MANIFEST, manifest)
    return manifest


def _problem_files(problem: Problem) -> dict[str, bytes | Path]:
    details = ProblemDetails.model_validate_json(problem.details)
    files: dict[str, bytes | Path] = {"definition.json": problem.source.text.encode()}
    files[CONFIG] = (
        details.config.model_dump_json(exclude_defaults=details.config == Config()).encode() + b"\n"
    )
    lines = []
    for workload in (WorkloadDetails.model_validate_json(each.details) for each in problem.workloads):
        line = workload.as_written
        for name, file in workload.files.items():
            line["inputs"][name]["path"] = copy = f"blob/{file.sha256[:24]}.safetensors"
            files[copy] = Path(file.path)
        as_trace = {"definition": details.definition.name, "workload": line}
        lines.append(json.dumps(line if details.dialect == "sol-execbench" else as_trace) + "\n")
    return files | {locating.WORKLOADS: "".join(lines).encode()}


def _chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(lambda: file.read(1 << 20), b"")
