"""Writes a sealed folder: the code, its problem, and last the manifest."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from assay.errors import UsageError
from assay.formats import sealed
from assay.formats.flashinfer_trace import locating
from assay.formats.flashinfer_trace import reader as traceset
from assay.formats.flashinfer_trace.definition import Config, ProblemDetails, WorkloadDetails
from assay.formats.reading import InputFile
from assay.formats.sources import read_source
from assay.problem import Problem, Source
from assay.storage.files import replace_file, replace_json, writing

Files = Mapping[str, bytes | Path]

_PYTHON_PROBLEM = "problem.py"


def check_destination(out: Path) -> None:
    try:
        was_sealed = (out / sealed.BINARY).is_file() or (out / sealed.WRAPPER).is_file()
        if out.exists() and any(out.iterdir()) and not was_sealed:
            raise UsageError(
                f"{out} holds other files. Choose an empty folder, or one that was sealed before."
            )
    except OSError as error:
        raise UsageError(f"Cannot use the folder {out}: {error.strerror}.") from None


def problem_files(problem: Problem, solution: Source) -> Files:
    if problem.format == traceset.NAME:
        return _definition_files(problem)
    source, secret = problem.source, {solution.text, *solution.companions.values()} - {""}
    public = {source.name: source.text, **source.companions}
    for name in (name for name, text in public.items() if text in secret):
        raise UsageError(
            f"{name} belongs to both the problem and the solution, so its source would be in the sealed "
            "folder. Keep the two apart."
        )
    if _PYTHON_PROBLEM in source.companions:
        raise UsageError(
            f"{source.name} imports {_PYTHON_PROBLEM}, which is its own name in a sealed folder."
        )
    # The mark keeps a `coding:` line from being applied to the copy, which is always UTF-8.
    texts = {_PYTHON_PROBLEM: source.text, **source.companions}
    return {name: text.encode("utf-8" if text.isascii() else "utf-8-sig") for name, text in texts.items()}


def write(out: Path, files: Files, manifest: sealed.Manifest) -> sealed.Manifest:
    """Returns the manifest with the files' hashes."""
    earlier, hashes = _unchanged_files(out), {}
    # First what marks the folder as a sealed one, so that an interrupted write can be made again.
    for name in sorted(files, key=lambda name: name not in (sealed.BINARY, sealed.WRAPPER)):
        content = files[name]
        # Replaced and not overwritten, since a running judge may have the old file open.
        replace_file(out / name, _chunks(content) if isinstance(content, Path) else [content])
        hashes[name] = sealed.file_sha256(out, name)
    for name in earlier - hashes.keys():  # a problem of another format could be read in this one's place
        with writing(out / name):
            (out / name).unlink()
    manifest = manifest.model_copy(update={"files": hashes})
    replace_json(out / sealed.MANIFEST, manifest)
    return manifest


def _unchanged_files(out: Path) -> set[str]:
    """Those that an earlier seal wrote there, and nobody has edited since."""
    names, path = set(), out / sealed.MANIFEST
    with suppress(UsageError):
        for name, sha256 in sealed.read_manifest(
            InputFile(read_source(path, "manifest"), path)
        ).files.items():
            with suppress(UsageError):
                names |= {name} if sealed.file_sha256(out, name) == sha256 else set()
    return names


def _definition_files(problem: Problem) -> dict[str, bytes | Path]:
    details = ProblemDetails.model_validate_json(problem.details)
    files: dict[str, bytes | Path] = {"definition.json": problem.source.text.encode()}
    files[traceset.CONFIG] = (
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
