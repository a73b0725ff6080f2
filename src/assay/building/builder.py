"""Answers build requests from the cache, or by running compilers in a sandbox."""

import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from assay.building import kit, libraries
from assay.building.architectures import arch_flags
from assay.building.attempts import Attempts, host_header_variant
from assay.building.cache import Cache, CacheKey, Entry, sha256_text
from assay.building.compile_commands import CompileCommands
from assay.building.request import BuildReport, BuildRequest, Route
from assay.building.toolchain import Toolchain

Progress = Callable[[str], None]

_REPORT, _BINARY = "report.json", "binary"
# Failures that say more about the machine at that moment than about the sources.
_PASSING_TROUBLE = re.compile(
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
    kit: str
    """Empty when the light route is off."""
    only: Route | None
    builder_sha256: str


def _ignore(_message: str) -> None:
    pass


class Builder:
    """Thread-safe. `cuda_arch` is the GPU's, such as "9.0".

    `only` forbids the other route, for measuring and testing: a verdict needs both.
    """

    def __init__(
        self,
        cache_dir: Path,
        *,
        cuda_arch: str | None,
        only: Route | None = None,
        toolchain: Toolchain | None = None,
    ) -> None:
        self._cache = Cache(cache_dir)
        self._cuda_arch = cuda_arch
        self._why_not_light = "the light route is turned off" if only == "full" else ""
        self._only = only
        self._given_toolchain = toolchain
        self._kits: dict[Path, kit.Kit] = {}
        self.warnings = self._cache.warnings

    @cached_property
    def toolchain(self) -> Toolchain:
        return self._given_toolchain or Toolchain.discover()

    def build(self, request: BuildRequest, *, timeout_s: float, progress: Progress = _ignore) -> Built:
        started = time.monotonic()
        if lacking := self.toolchain.lacks(cuda=request.with_cuda):
            return Built(BuildReport(name=request.name, status="unavailable", log=lacking))
        flags = (
            arch_flags(self._cuda_arch, request.arch_list, request.cuda_cflags) if request.with_cuda else []
        )
        recipe = CompileCommands(request, self.toolchain, flags)
        key = self._extension_key(recipe)
        with ExitStack() as held:
            light_kit = None if request.kind in ("executable", "plain") else self._hold_kit(held, progress)
            stored = self._stored(key)
            if stored is None:
                # Whoever asked for the same thing first builds it for both.
                held.enter_context(self._cache.building(key))
                stored = self._stored(key)
            report, binary = stored or self._make(key, recipe, light_kit, held, timeout_s, progress)
            files = _libraries(report, binary, light_kit)
        return Built(report.model_copy(update={"seconds": time.monotonic() - started}), files)

    def prepare(self, *, cuda: bool, progress: Progress = _ignore) -> None:
        """Do the one-off builds now. CUDA sources need the same ones as C++ sources."""
        if self.toolchain.lacks(cuda=False):
            return
        with ExitStack() as held:
            if light_kit := self._hold_kit(held, progress):
                self._hold_host_header(held, light_kit, progress, optimised=False)
                self._hold_host_header(held, light_kit, progress, optimised=True)

    def is_prepared(self, *, cuda: bool) -> bool:
        if self.toolchain.lacks(cuda=cuda):
            return False
        return all(map(self._cache.contains, (self._kit_key, *self._host_header_keys)))

    @cached_property
    def _kit_key(self) -> kit.KitKey:
        return kit.kit_key(self.toolchain)

    @cached_property
    def _host_header_keys(self) -> list[kit.HostHeaderKey]:
        return [kit.HostHeaderKey(self._kit_key.digest(), optimised) for optimised in (False, True)]

    def _extension_key(self, recipe: CompileCommands) -> ExtensionKey:
        request = recipe.request
        files = {file.path: sha256_text(file.text) for file in request.files}
        is_native = any(
            "native" in flag for flag in (*request.cflags, *request.cuda_cflags, *request.ldflags)
        )
        return ExtensionKey(
            request={**request.model_dump(exclude={"files", "arch_list"}), "files": files},
            arch_flags=recipe.arch_flags,
            tools=self.toolchain.identity(cuda=request.with_cuda),
            libraries=libraries.fingerprints() if request.include_dirs else (),
            processor=f"{_processor()} {self._cuda_arch}" if is_native else "",
            kit="" if self._why_not_light else self._kit_key.digest(),
            only=self._only,
            builder_sha256=_builder_sha256(),
        )

    def _stored(self, key: ExtensionKey) -> tuple[BuildReport, bytes | None] | None:
        with self._cache.lookup(key) as entry:
            if entry is None:
                return None
            report = BuildReport.model_validate_json(entry.read(_REPORT)).model_copy(update={"cached": True})
            if report.route == "light" and self._why_not_light:
                return None
            return report, entry.read(_BINARY) if report.loadable else None

    def _make(
        self,
        key: ExtensionKey,
        recipe: CompileCommands,
        light_kit: kit.Kit | None,
        held: ExitStack,
        timeout_s: float,
        progress: Progress,
    ) -> tuple[BuildReport, bytes | None]:
        if recipe.request.kind == "plain":
            outcome = Attempts(recipe, timeout_s, progress).plain()
        elif light_kit is None:
            outcome = Attempts(recipe, timeout_s, progress).full(self._why_not_light or "it is an executable")
        else:
            optimised = host_header_variant(recipe.request.cflags)
            header = (
                None
                if optimised is None
                else self._hold_host_header(held, light_kit, progress, optimised=optimised)
            )
            outcome = Attempts(recipe, timeout_s, progress).light_first(
                light_kit, header, fall_back=self._only is None
            )
        report = BuildReport(
            name=recipe.request.name,
            status=outcome.status,
            route=outcome.route,
            key=key.digest(),
            fallback_reason=outcome.fallback_reason,
            log=outcome.log,
            loadable=outcome.binary is not None,
        )
        if is_lasting(report):
            self._cache.publish(
                key, {_REPORT: report.model_dump_json().encode(), _BINARY: outcome.binary or b""}
            )
        return report, outcome.binary

    def _hold_kit(self, held: ExitStack, progress: Progress) -> kit.Kit | None:
        def make() -> None:
            progress(f"Building the bridge to torch {self.toolchain.torch_version} (once)")
            self._cache.publish(self._kit_key, kit.build_kit(self._kit_key, self.toolchain))

        if self._why_not_light:
            return None
        try:
            entry = held.enter_context(self._obtained(self._kit_key, self._kit_key, make))
        except kit.KitError as error:
            if self._only == "light":
                raise
            self._why_not_light = "the bridge library could not be built"
            self.warnings.append(f"Builds will be slow, because {self._why_not_light}. {error}")
            return None
        if entry.folder not in self._kits:
            self._kits[entry.folder] = kit.Kit.read(self._kit_key, entry)
        return self._kits[entry.folder]

    def _hold_host_header(
        self, held: ExitStack, light_kit: kit.Kit, progress: Progress, *, optimised: bool
    ) -> Path | None:
        def make() -> None:
            progress("Precompiling the host headers (once)")
            missing = [key for key in self._host_header_keys if not self._cache.contains(key)]
            for key, files in zip(
                missing, kit.build_host_headers(missing, light_kit, self.toolchain), strict=True
            ):
                self._cache.publish(key, files)

        try:
            return held.enter_context(
                self._obtained(self._host_header_keys[optimised], self._kit_key, make)
            ).folder
        except kit.KitError:
            return None  # It only saves time.

    @contextmanager
    def _obtained(self, key: CacheKey, turn: CacheKey, make: Callable[[], None]) -> Iterator[Entry]:
        """Hold the entry, which `make` publishes if need be while others wait for their `turn`."""
        with ExitStack() as held:
            entry = held.enter_context(self._cache.lookup(key))
            if entry is None:
                with self._cache.building(turn):
                    if not self._cache.contains(key):
                        make()
                    entry = held.enter_context(self._cache.lookup(key))
            if entry is None:
                raise kit.KitError("The cache is too small to hold it: raise ASSAY_CACHE_LIMIT_MB.")
            yield entry


def _libraries(
    report: BuildReport, binary: bytes | None, light_kit: kit.Kit | None
) -> tuple[tuple[str, bytes], ...]:
    if binary is None:
        return ()
    # The key is in the name because the dynamic loader never reads a path twice.
    extension = (f"{report.name}-{report.key[:12]}.so", binary)
    if report.route == "light" and light_kit is not None:
        return (light_kit.library.name, light_kit.library.read_bytes()), extension
    return (extension,)


def is_lasting(report: BuildReport) -> bool:
    """Whether the same sources would fare the same at another time."""
    if report.status == "compile_error":
        return "error" in report.log and not _PASSING_TROUBLE.search(report.log)
    return report.status == "built"


def _builder_sha256() -> str:
    return kit.sha256_of_files(tuple(sorted(kit.PACKAGE.glob("*.py"))))


@cache
def _processor() -> str:
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    return sha256_text("".join(re.findall(r"(?m)^(?:model|flags|Features|CPU part).*", first)))
