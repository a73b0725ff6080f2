"""Compiles a solution for sealing. The source reaches only a sandbox's scratch folder, and no cache."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from assay.building.attempts import Attempts
from assay.building.compile_commands import CompileCommands
from assay.building.request import BuildRequest
from assay.building.toolchain import Toolchain
from assay.context import Progress
from assay.errors import AssayError, MachineError
from assay.formats.sealed import MAX_BINARY_BYTES
from assay.sandbox.mounts import cutlass_include_dirs
from assay.sealing import scrubbing

_TIMEOUT_S = 1800.0
# Without NDEBUG, each assert would quote its condition.
_STRIP_FLAGS = ("-DNDEBUG", "-fvisibility=hidden")
_CUDA_STRIP_FLAGS = ("-DNDEBUG", "-Xcompiler=-fvisibility=hidden", "-Xfatbin=-compress=false")
_ERROR_PLACE = re.compile(r"(?m)^(?:\./)?([^\s:(]+)[:(](\d+)[\d:)]*: +(?:fatal |catastrophic )?error")


class NotSealed(AssayError):
    """The solution is at fault. The message quotes no source, while `log` may."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


@dataclass
class Compiled:
    """A solution's code, by the names that its files have in the sealed folder."""

    files: dict[str, bytes] = field(default_factory=dict)
    requests: dict[str, BuildRequest] = field(default_factory=dict)
    architectures: list[str] = field(default_factory=list)

    def add(self, name: str, request: BuildRequest | None, content: bytes) -> None:
        self.files[name] = content
        if request:
            self.requests[name] = request
        if sum(map(len, self.files.values())) > MAX_BINARY_BYTES:
            raise NotSealed(f"The binary is larger than {MAX_BINARY_BYTES >> 20} MiB.")


def compile_sealed(request: BuildRequest, progress: Progress) -> bytes:
    """Builds with torch's real headers, so that the binary does not depend on Assay."""
    toolchain = Toolchain.discover()
    if missing := toolchain.lacks(cuda=request.with_cuda):
        raise MachineError(missing)
    hidden = {
        "cflags": (*request.cflags, *_STRIP_FLAGS),
        "cuda_cflags": (*request.cuda_cflags, *_CUDA_STRIP_FLAGS),
        "ldflags": (*request.ldflags, "-s"),
    }
    commands = CompileCommands(request.model_copy(update=hidden), toolchain, [])
    if not commands.can_link:
        raise MachineError(
            f"Sealing CUDA code needs a CUDA build of torch, and this is {toolchain.torch_version}."
        )
    outcome = Attempts(commands, _TIMEOUT_S, progress).full("it is being sealed")
    if outcome.status == "unavailable":
        raise MachineError(outcome.log)
    if outcome.binary is None:
        cause = (
            outcome.log if outcome.status == "timeout" else _error_places(outcome.log, list(request.texts()))
        )
        raise NotSealed(cause, outcome.log)
    folders = [*toolchain.include_dirs(cuda=request.with_cuda), *cutlass_include_dirs()]
    binary = scrubbing.scrub(outcome.binary, folders)
    if revealing := scrubbing.what_reveals(binary):
        raise NotSealed(f"The solution's flags put {revealing} into the binary, so it was not kept.")
    return binary


def _error_places(log: str, files: Sequence[str]) -> str:
    places = dict.fromkeys(f"{file}:{line}" for file, line in _ERROR_PLACE.findall(log) if file in files)
    errors = f", with errors at {', '.join(list(places)[:8])}" if places else ""
    return (
        f"The solution does not build{errors}. The messages quote source, so only --show-errors prints them."
    )
