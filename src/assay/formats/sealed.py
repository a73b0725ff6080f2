"""A sealed solution's folder: its manifest, and how its files become a candidate or a baseline."""

import base64
import hashlib
import json
import platform
import re
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from assay.backports import stream_sha256
from assay.building.toolchain import Toolchain
from assay.errors import UsageError
from assay.formats.documents import Document, parse_versioned_json, remedy, validate
from assay.formats.fingerprint import fingerprint
from assay.formats.flashinfer_trace.definition import KernelDefinition
from assay.formats.flashinfer_trace.solution import Spec
from assay.formats.reading import InputFile
from assay.formats.sources import is_present, read_at_most, read_source
from assay.problem import Problem, Source
from assay.sandbox.mounts import toolchain_paths
from assay.text import listed

MANIFEST = "manifest.json"
BINARY = "benchmark_kernel.so"
WRAPPER = "wrapper.bytecode"
EXTENSION_LOADER = "__sealed_extension__"
"""What the wrapper calls in place of `load` and `load_inline`."""
LANGUAGE = "sealed"
SCHEMA = 2
MAX_BINARY_BYTES = 20 << 20  # for all of them, which travel to the workers inside a message

ARCHITECTURE = re.compile(r"sm_(\d{1,2})(\d)([af]?)")

_ExtensionName = Annotated[str, Field(pattern=r"^\w[\w.+-]{0,127}$")]


class Manifest(Document):
    """The order of the fields is part of the hashes by which stored work is recognised."""

    model_config = Document.model_config | {"validate_by_name": True, "serialize_by_alias": True}

    schema_version: Literal[1, 2] = Field(alias="schema")
    name: str
    spec: Spec | None
    """None for a solution in Python."""
    definition_sha256: str
    files: dict[str, str]
    """The SHA-256 of the binary and of each of the problem's files."""
    torch: str
    cuda: str | None
    python: str
    machine: str
    architectures: list[Annotated[str, Field(pattern=f"^{ARCHITECTURE.pattern}$")]]
    """Empty for code that runs on the CPU."""
    cflags: list[str]
    cuda_cflags: list[str]
    ldflags: list[str]

    @property
    def code_files(self) -> list[str]:
        return [BINARY]


class WrapperManifest(Manifest):
    """Schema 2, for a solution in Python: its extensions, and the bytecode that calls them."""

    extensions: dict[_ExtensionName, Literal["module", "library"]]
    constants: list[str]
    """Those of the problem that the solution reads. Their values are sealed in."""

    @property
    def code_files(self) -> list[str]:
        return [*map(extension_file, self.extensions), WRAPPER]


def extension_file(name: str) -> str:
    return f"extensions/{name}.so"


def python_abi() -> str:
    return str(sysconfig.get_config_var("SOABI"))


def definition_sha256(definition: KernelDefinition) -> str:
    """Of what a solution depends on, so that workloads and descriptions may change."""
    specs = definition.inputs | definition.outputs
    tensors = [[name, spec.shape, spec.dtype] for name, spec in specs.items()]
    return hashlib.sha256(repr([tensors, definition.reference.split()]).encode()).hexdigest()


def is_manifest(given: InputFile) -> bool:
    return given.path is not None and given.path.name == MANIFEST


def is_folder(path: Path) -> bool:
    return is_present(path / MANIFEST) and any(is_present(path / name) for name in (BINARY, WRAPPER))


def read_manifest(given: InputFile) -> Manifest:
    with remedy("Seal the solution again with `assay seal build`."):
        fields = parse_versioned_json(given.source.text, str(given.path), SCHEMA)
        is_wrapped = isinstance(fields, dict) and (fields.get("schema") == SCHEMA or not fields.get("spec"))
        return validate(WrapperManifest if is_wrapped else Manifest, fields, str(given.path))


def read_sealed(given: InputFile) -> Source:
    manifest, folder = read_manifest(given), given.folder("A sealed solution is a folder")
    for name in {*manifest.code_files, *manifest.files}:
        if file_sha256(folder, name) != manifest.files.get(name):
            raise UsageError(
                f"{folder / name} has changed since it was sealed: its SHA-256 is not the manifest's."
            )
    code: dict[str, bytes] = {}
    for name in manifest.code_files:
        code[name] = read_at_most(folder / name, MAX_BINARY_BYTES, "sealed binary")
        if sum(map(len, code.values())) > MAX_BINARY_BYTES:
            raise UsageError(f"The sealed binaries in {folder} are larger than {MAX_BINARY_BYTES >> 20} MiB.")
    return as_source(manifest, code)


def as_source(manifest: Manifest, code: Mapping[str, bytes]) -> Source:
    companions = {name: base64.b64encode(content).decode() for name, content in code.items()}
    name = manifest.code_files[-1]
    return Source(name=name, text=manifest.model_dump_json(), companions=companions, language=LANGUAGE)


def read_baseline(folder: Path) -> Source:
    if shown := next((path for path in toolchain_paths() if folder.resolve().is_relative_to(path)), None):
        raise UsageError(f"Candidates can read {shown}, so the baseline {folder} must be moved out of it.")
    path = folder / MANIFEST
    return read_sealed(InputFile(read_source(path, "sealed folder's manifest"), path))


def check_is_for(source: Source, problem_sha256: str, problem_name: str) -> None:
    if source.language == LANGUAGE:
        manifest = Manifest.model_validate_json(source.text)
        if manifest.definition_sha256 != problem_sha256:
            raise UsageError(f"{manifest.name} was sealed for another problem than this {problem_name}.")


def check_fits(problem: Problem, *sides: Source | None) -> None:
    """For the formats whose solutions are Python files."""
    for side in (side for side in sides if side and side.language == LANGUAGE):
        check_is_for(side, fingerprint(problem), problem.source.name)
        manifest = validate(WrapperManifest, json.loads(side.text), MANIFEST)
        if problem.constants and manifest.constants:
            raise UsageError(
                f"{manifest.name} was sealed with the problem's own {listed(manifest.constants)}, "
                "so it cannot follow --set. Change the problem's file, and seal it again."
            )


def mismatch(source: Source, gpu_architecture: str | None) -> str:
    """Why a sealed binary cannot run here, if so. The architecture is such as "9.0"."""
    if source.language != LANGUAGE:
        return ""
    manifest = Manifest.model_validate_json(source.text)
    for what, built_for, here in (
        ("torch", manifest.torch, Toolchain.discover().torch_version),
        ("the processor", manifest.machine, platform.machine()),
        ("Python", manifest.python, python_abi()),
    ):
        if built_for != here:
            return f"The sealed binary was built for {what} {built_for}, and this is {here}."
    if not manifest.architectures or any(_runs_on(name, gpu_architecture) for name in manifest.architectures):
        return ""
    here = f"this GPU is sm_{gpu_architecture.replace('.', '')}" if gpu_architecture else "no GPU is in use"
    return f"The sealed binary was built for {' and '.join(manifest.architectures)}, and {here}."


def _runs_on(name: str, gpu_architecture: str | None) -> bool:
    built = ARCHITECTURE.fullmatch(name)
    if built is None or gpu_architecture is None:
        return False
    major, minor = gpu_architecture.split(".")
    return major == built[1] and (minor == built[2] if built[3] == "a" else minor >= built[2])


def file_sha256(folder: Path, name: str) -> str:
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{folder / MANIFEST}: files: {name} lies outside the folder.")
    try:
        with path.open("rb") as file:
            return stream_sha256(file)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
