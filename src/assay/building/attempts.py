"""Carries out one build: the light route where it can, and the real headers where it cannot."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from assay.building import eligibility, light
from assay.building.kit import HOST_HEADER, Kit
from assay.building.recipes import OUTPUT, Recipe
from assay.building.request import Route, Status
from assay.building.scanning import Code, expand
from assay.sandbox.commands import CommandResult, run_commands

_KNOWN_CUDA_HEADERS = (
    *("cublas_v2.h", "cublasLt.h", "cusparse.h", "cusolverDn.h", "cusolver_common.h", "curand.h"),
    *("curand_kernel.h", "cufft.h", "cudnn.h", "nvrtc.h"),
)
_PLAIN_FLAG = re.compile(r"-O[0-3]?|-W[\w=-]+|-w")


@dataclass(frozen=True)
class Outcome:
    status: Status
    route: Route
    log: str = ""
    fallback_reason: str = ""
    binary: bytes | None = None


def host_header_variant(flags: Sequence[str]) -> bool | None:
    """Whether these flags call for the optimised precompiled header, or None if neither suits them."""
    if not all(map(_PLAIN_FLAG.fullmatch, flags)):
        return None
    levels = [flag for flag in flags if flag.startswith("-O")]
    return bool(levels) and levels[-1] != "-O0"


@dataclass
class Attempts:
    recipe: Recipe
    timeout_s: float
    progress: Callable[[str], None]
    _started: float = field(default_factory=time.monotonic)

    def light_first(self, kit: Kit, host_header_dir: Path | None) -> Outcome:
        request = self.recipe.request
        texts = request.texts()
        units = [expand(unit, texts, request.include_dirs) for unit in request.units]
        for name, code in zip(request.units, units, strict=True):
            if reason := eligibility.obstacle(code, request.flags_for(name), kit.survey):
                return self.full(f"{name} {reason}")
        self.progress(f"Compiling {request.name}")
        for generous in (False, True):
            result = self._light(units, kit, host_header_dir, generous=generous)
            if result.ok or result.timed_out:
                return self._outcome(result, "light")
        return self.full(_first_error(result.log))

    def full(self, reason: str) -> Outcome:
        request = self.recipe.request
        self.progress(f"Compiling {request.name} with torch's full headers, which takes a minute")
        compiles = [self.recipe.compile(index) for index in range(len(request.units))]
        return self._outcome(self._run([compiles], self.recipe.link(), {}, []), "full", reason)

    def _light(
        self, units: Sequence[Code], kit: Kit, host_header_dir: Path | None, *, generous: bool
    ) -> CommandResult:
        request = self.recipe.request
        files: dict[str, str] = {}
        compiles = []
        for index, code in enumerate(units):
            headers = light.unit_headers(
                code, kit, cuda=request.is_cuda(request.units[index]), generous=generous
            )
            files |= {f".headers{index}/{name}": text for name, text in headers.files.items()}
            flags = ["-isystem", f".headers{index}", "-isystem", str(kit.include_dir)]
            if headers.takes_host_header and host_header_dir is not None:
                flags += ["-include", str(host_header_dir / HOST_HEADER)]
            compiles.append(self.recipe.compile(index, flags))
        with_cublas = any(name.startswith("cublas") for code in units for name in code.names)
        link = self.recipe.link_light(kit.library, with_cublas=with_cublas)
        readable = [kit.library.parent, *([host_header_dir] if host_header_dir else [])]
        return self._run([compiles], link, files, readable)

    def _run(
        self,
        stages: list[list[list[str]]],
        link: list[str],
        files: Mapping[str, str],
        readable: Sequence[Path],
    ) -> CommandResult:
        toolchain = self.recipe.toolchain
        return run_commands(
            [*stages, [link]] if self.recipe.can_link else stages,
            files={name: text.encode() for name, text in {**self.recipe.request.texts(), **files}.items()},
            outputs=[OUTPUT],
            readable=[*toolchain.readable(), *readable],
            env=toolchain.environment(),
            timeout_s=max(self.timeout_s - (time.monotonic() - self._started), 0.001),
        )

    def _outcome(self, result: CommandResult, route: Route, reason: str = "") -> Outcome:
        if result.timed_out:
            return Outcome("timeout", route, f"The build did not finish in {self.timeout_s:g} s.", reason)
        if result.ok and not self.recipe.can_link:
            return Outcome("built", route, result.log, reason)
        if result.ok and OUTPUT in result.outputs:
            return Outcome("built", route, result.log, reason, result.outputs[OUTPUT])
        if header := self._missing_header(result.log):
            advice = f"{header} is not installed. Install the whole CUDA toolkit, or a CUDA build of torch."
            return Outcome("unavailable", route, advice, reason)
        return Outcome("compile_error", route, result.log or "The compiler wrote no library.", reason)

    def _missing_header(self, log: str) -> str | None:
        # A candidate can make the log say anything, so the machine is asked too.
        if not self.recipe.request.with_cuda:
            return None
        folders = [*self.recipe.toolchain.include_dirs(cuda=True), Path("/usr/include")]
        for name in _KNOWN_CUDA_HEADERS:
            if f"{name}: No such file" in log and not any((folder / name).exists() for folder in folders):
                return name
        return None


def _first_error(log: str) -> str:
    lines = [line.strip() for line in log.splitlines()]
    first = next((line for line in lines if "error" in line or "undefined" in line), "no message")
    return f"the light header gave: {first[:300]}"
