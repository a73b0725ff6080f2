"""What a candidate asks to have built, and what it is told. A request is untrusted data."""

import shlex
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints, model_validator
from typing_extensions import Self

from assay.problem import Record

MAX_REQUEST_BYTES = 8 << 20
MAX_FILES = 2048
MAX_UNITS = 32
MAX_DEPTH = 32
MAX_FLAGS = 256
MAX_LOG_BYTES = 64 << 10
CUDA_SUFFIXES = (".cu", ".cuh")

Status = Literal["built", "compile_error", "timeout", "unavailable"]
Route = Literal["light", "full", "plain"]
"""Against the shim headers, against torch's real headers, or without torch."""
JitActivity = Literal["compiling", "tuning", "running"]


def _stays_inside(path: str) -> str:
    parts = path.split("/")
    if len(parts) > MAX_DEPTH or any(part in ("", ".", "..") or len(part.encode()) > 255 for part in parts):
        raise ValueError(f"{path!r} is not a plain relative path")
    # Compilers read a leading dash or @ as an option, and Assay's own files start with a dot.
    if path[0] in "-@.":
        raise ValueError(f"{path!r} may not start with {path[0]!r}")
    return path


def _bounded(log: str) -> str:
    encoded = log.encode(errors="replace")
    note = b"\n[the rest of the log was cut]"
    if len(encoded) > MAX_LOG_BYTES:
        encoded = encoded[: MAX_LOG_BYTES - len(note)] + note
    return encoded.decode(errors="ignore")


def split_flags(flags: Iterable[str] | None) -> list[str]:
    # torch joins the flags into a shell command, so "-O3 -g" is two and "" is none.
    return [word for word in shlex.split(" ".join(flags or ())) if word]


# nvcc hands file names to a shell.
RelativePath = Annotated[
    str, StringConstraints(max_length=1024, pattern=r'^[^\x00-\x1f"$`\\]+$'), AfterValidator(_stays_inside)
]
Flags = Annotated[
    tuple[Annotated[str, StringConstraints(max_length=4096, pattern=r"^[^\x00\n]+$")], ...],
    Field(max_length=MAX_FLAGS),
]


class SourceFile(Record):
    path: RelativePath
    text: str


class BuildRequest(Record):
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.+-]{0,127}$")]
    files: Annotated[tuple[SourceFile, ...], Field(max_length=MAX_FILES)]
    units: Annotated[tuple[RelativePath, ...], Field(min_length=1, max_length=MAX_UNITS)]
    """Those of the files that are compiled. The others can be included."""
    include_dirs: Flags = ()
    """Folders among the files, or absolute ones. Naming a folder does not make it readable."""
    cflags: Flags = ()
    cuda_cflags: Flags = ()
    ldflags: Flags = ()
    with_cuda: bool = False
    arch_list: Annotated[str, StringConstraints(max_length=256)] = ""
    """The candidate's TORCH_CUDA_ARCH_LIST."""
    kind: Literal["module", "library", "executable", "plain"] = "module"
    """A plain one is a shared library that knows nothing of torch, and gets only the request's own flags."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        paths = {file.path for file in self.files}
        folders = {str(parent) for path in paths for parent in PurePosixPath(path).parents}
        if len(paths) < len(self.files) or paths & folders:
            raise ValueError("two files, or a file and a folder, share a path")
        if missing := set(self.units) - paths:
            raise ValueError(f"there is no file for {sorted(missing)}")
        if len(self.model_dump_json().encode()) >= MAX_REQUEST_BYTES:
            raise ValueError(f"the sources must come to less than {MAX_REQUEST_BYTES >> 20} MiB")
        return self

    def texts(self) -> dict[str, str]:
        return {file.path: file.text for file in self.files}

    def is_cuda(self, unit: str) -> bool:
        return self.with_cuda and unit.endswith(CUDA_SUFFIXES)

    def flags_for(self, unit: str) -> tuple[str, ...]:
        return self.cuda_cflags if self.is_cuda(unit) else self.cflags


class JitNotice(Record):
    """What a worker does from now on. It is not answered."""

    activity: JitActivity


class StepRequest(Record):
    """One of a language's steps. The result comes on the socket that is sent alongside, or that closes."""

    language: Annotated[str, StringConstraints(max_length=64)]
    step: Annotated[str, StringConstraints(max_length=64)]
    argument: str


class BuildReport(Record):
    name: str
    status: Status
    """`unavailable` means that the machine lacks something, and the log says what."""
    route: Route = "full"
    cached: bool = False
    seconds: float = 0.0
    key: str = ""
    fallback_reason: str = ""
    """Why the shim headers were not used."""
    log: Annotated[str, AfterValidator(_bounded)] = ""
    loadable: bool = False
    """False after a failure, and when CUDA sources compiled but this torch has no CUDA."""
