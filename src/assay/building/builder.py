"""Answers build requests from the cache, or by running compilers in a sandbox."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from assay.building.architectures import arch_flags
from assay.building.attempts import Attempts, BuildOutcome, host_header_variant
from assay.building.cache import Cache, CacheKey, sha256_of_files, sha256_text
from assay.building.compile_commands import CompileCommands
from assay.building.request import BuildReport, BuildRequest, Route
from assay.building.shim.real_headers import RealHeaders
from assay.building.shim.support import ShimError, ShimKey, ShimLoader, ShimSupport
from assay.building.toolchain import Toolchain, library_fingerprints

Progress = Callable[[str], None]

_OWN_FILES = tuple(sorted(Path(__file__).parent.rglob("*.py")))
_REPORT, _BINARY = "report.json", "binary"
# Failures that say more about the machine at that moment than about the sources.
_TRANSIENT_FAILURE = re.compile(
    r"Killed|Stopped:|No space left|(of|allocate|virtual) memory|temporarily|signal \d"
)


@dataclass(frozen=True)
class Built:
    report: BuildReport
    libraries: tuple[tuple[str, bytes], ...] = ()
    """File names and contents in load order, with the extension last."""


@dataclass(frozen=True)
class ExtensionKey(CacheKey):
    request: Mapping[str, object]
    """The request, with a hash in place of each file's text."""
    arch_flags: Sequence[str]
    tools: Mapping[str, str]
    libraries: Sequence[str]
    processor: str
    """Set only when a flag such as -march=native makes it matter."""
    shim: str
    """Empty when the shim headers are not used."""
    only: Route | None
    builder_sha256: str


def _ignore(_message: str) -> None:
    pass


class Builder:
    """Thread-safe. `cuda_arch` is the GPU's, such as "9.0".

    `only` allows only the shim headers ("light") or the real ones ("full"). A verdict needs both.
    """

    def __init__(
        self,
        cache_dir: Path,
        *,
        cuda_arch: str | None,
        only: Route | None = None,
        toolchain: Toolchain | None = None,
    ) -> None:
        self.cache = Cache(cache_dir)
        self._cuda_arch = cuda_arch
        self._why_no_shim = "the shim headers are turned off" if only == "full" else ""
        self._only = only
        self._given_toolchain = toolchain
        self.warnings = self.cache.warnings

    @cached_property
    def toolchain(self) -> Toolchain:
        return self._given_toolchain or Toolchain.discover()

    def build(self, request: BuildRequest, *, timeout_s: float, progress: Progress = _ignore) -> Built:
        started = time.monotonic()
        if lacking := self.toolchain.lacks(cuda=request.with_cuda):
            return Built(BuildReport(name=request.name, status="unavailable", log=lacking))
        flags = []
        if request.with_cuda:
            flags = arch_flags(self._cuda_arch, request.arch_list, request.cuda_cflags)
        commands = CompileCommands(request, self.toolchain, flags)
        with ShimLoader(self.cache, self.toolchain, progress) as loader:
            key = self._extension_key(commands, loader.key)
            shim = None if request.kind in ("executable", "plain") else self._shim(loader)
            if (stored := self._stored(key)) is None:
                # Whoever asked for the same thing first builds it for both.
                with self.cache.building(key):
                    if (stored := self._stored(key)) is None:
                        outcome = self._compile(commands, loader, shim, timeout_s)
                        stored = self._store(key, request.name, outcome)
            report, binary = stored
            files = _libraries(report, binary, shim)
        return Built(report.model_copy(update={"seconds": time.monotonic() - started}), files)

    def prepare(self, *, cuda: bool, progress: Progress = _ignore) -> None:
        """Do the one-off builds now. CUDA sources need the same ones as C++ sources."""
        with ShimLoader(self.cache, self.toolchain, progress) as loader:
            if not self.toolchain.lacks(cuda=False) and self._shim(loader):
                loader.host_header_dir(optimised=False)
                loader.host_header_dir(optimised=True)

    def is_prepared(self, *, cuda: bool) -> bool:
        if self.toolchain.lacks(cuda=cuda):
            return False
        key = ShimKey.of(self.toolchain)
        return all(map(self.cache.contains, (key, *key.host_header_keys())))

    def _extension_key(self, commands: CompileCommands, shim_key: ShimKey) -> ExtensionKey:
        request = commands.request
        files = {file.path: sha256_text(file.text) for file in request.files}
        is_native = "native" in " ".join((*request.cflags, *request.cuda_cflags, *request.ldflags))
        return ExtensionKey(
            request={**request.model_dump(exclude={"files", "arch_list"}), "files": files},
            arch_flags=commands.arch_flags,
            tools=self.toolchain.identity(cuda=request.with_cuda),
            libraries=library_fingerprints() if request.include_dirs or request.with_cuda else (),
            processor=f"{_processor()} {self._cuda_arch}" if is_native else "",
            shim="" if self._why_no_shim else shim_key.digest(),
            only=self._only,
            builder_sha256=sha256_of_files(_OWN_FILES),
        )

    def _stored(self, key: ExtensionKey) -> tuple[BuildReport, bytes | None] | None:
        with self.cache.lookup(key) as entry:
            if entry is None:
                return None
            report = BuildReport.model_validate_json(entry.read(_REPORT)).model_copy(update={"cached": True})
            if report.route == "light" and self._why_no_shim:
                return None
            return report, entry.read(_BINARY) if report.loadable else None

    def _store(self, key: ExtensionKey, name: str, outcome: BuildOutcome) -> tuple[BuildReport, bytes | None]:
        report = BuildReport(
            name=name,
            status=outcome.status,
            route=outcome.route,
            key=key.digest(),
            fallback_reason=outcome.fallback_reason,
            log=outcome.log,
            loadable=outcome.binary is not None,
        )
        if is_lasting(report):
            files = {_REPORT: report.model_dump_json().encode(), _BINARY: outcome.binary or b""}
            self.cache.publish(key, files)
        return report, outcome.binary

    def _compile(
        self, commands: CompileCommands, loader: ShimLoader, shim: ShimSupport | None, timeout_s: float
    ) -> BuildOutcome:
        optimised = host_header_variant(commands.request.cflags) if shim else None
        host_header_dir = None if optimised is None else loader.host_header_dir(optimised=optimised)
        # Only now, so that the one-off builds do not use up its time.
        attempts = Attempts(commands, timeout_s, loader.progress, self._only is None)
        if shim is None:
            plain = commands.request.kind == "plain"
            return attempts.full("" if plain else self._why_no_shim or "it is an executable")
        outcome = attempts.with_shim(shim, host_header_dir, RealHeaders(loader))
        is_open = outcome.route == "light" and outcome.fallback_reason and outcome.status != "unavailable"
        return attempts.full(outcome.fallback_reason) if is_open and self._only is None else outcome

    def _shim(self, loader: ShimLoader) -> ShimSupport | None:
        try:
            return None if self._why_no_shim else loader.support
        except ShimError as error:
            if self._only == "light":
                raise
            self._why_no_shim = "the shim runtime could not be built"
            self.warnings.append(f"Builds will be slow, because {self._why_no_shim}. {error}")
            return None


def _libraries(
    report: BuildReport, binary: bytes | None, shim: ShimSupport | None
) -> tuple[tuple[str, bytes], ...]:
    if binary is None:
        return ()
    # The key is in the name because the dynamic loader never reads a path twice.
    extension = (f"{report.name}-{report.key[:12]}.so", binary)
    if report.route == "light" and shim is not None:
        return (shim.runtime.name, shim.runtime.read_bytes()), extension
    return (extension,)


def is_lasting(report: BuildReport) -> bool:
    """Whether the same sources would fare the same at another time."""
    if report.status == "compile_error":
        return "error" in report.log and not _TRANSIENT_FAILURE.search(report.log)
    return report.status == "built"


@cache
def _processor() -> str:
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    return sha256_text("".join(re.findall(r"(?m)^(?:model|flags|Features|CPU part).*", first)))
