"""Carries out one build: the light route where it can, and the real headers where it cannot."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from assay.building import eligibility, light, nvcc
from assay.building.compile_commands import OUTPUT, CompileCommands
from assay.building.kit import HOST_HEADER, Kit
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
class _Plan:
    compiles: list[list[str]] = field(default_factory=list)
    joins: list[list[str]] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    readable: list[Path] = field(default_factory=list)

    def add_passes(self, passes: nvcc.Passes) -> None:
        self.compiles += [passes.device, passes.host]
        self.joins.append(passes.join)
        self.files |= passes.files


@dataclass
class Attempts:
    recipe: CompileCommands
    timeout_s: float
    progress: Callable[[str], None]
    _started: float = field(default_factory=time.monotonic)

    def light_first(self, kit: Kit, host_header_dir: Path | None, *, fall_back: bool) -> Outcome:
        outcome = self._light_outcome(kit, host_header_dir)
        return self.full(outcome.fallback_reason) if outcome.fallback_reason and fall_back else outcome

    def _light_outcome(self, kit: Kit, host_header_dir: Path | None) -> Outcome:
        request = self.recipe.request
        if eligibility.is_too_large(request):
            return _declined("the sources are too large to scan")
        texts = request.texts()
        units = [expand(unit, texts, request.include_dirs) for unit in request.units]
        for name, code in zip(request.units, units, strict=True):
            if reason := eligibility.obstacle(code, request.flags_for(name), kit.survey):
                return _declined(f"{name} {reason}")
        self.progress(f"Compiling {request.name}")
        for generous in (False, True):
            result = self._light(units, kit, host_header_dir, generous=generous)
            if result.ok or result.timed_out:
                return self._outcome(result, "light")
        return self._outcome(result, "light", _first_error(result.log))

    def full(self, reason: str) -> Outcome:
        request = self.recipe.request
        self.progress(f"Compiling {request.name} with torch's full headers, which takes a minute")
        compiles = [self.recipe.compile(index) for index in range(len(request.units))]
        return self._outcome(self._build(_Plan(compiles), self.recipe.link()), "full", reason)

    def plain(self) -> Outcome:
        self.progress(f"Compiling {self.recipe.request.name}")
        compiles = [self.recipe.compile(index) for index in range(len(self.recipe.request.units))]
        return self._outcome(self._build(_Plan(compiles), self.recipe.link()), "plain")

    def _light(
        self, units: Sequence[Code], kit: Kit, host_header_dir: Path | None, *, generous: bool
    ) -> CommandResult:
        """The lean attempt takes every shortcut. The generous one takes none, in case one was at fault."""
        request = self.recipe.request
        plan = _Plan(readable=[kit.library.parent, *([host_header_dir] if host_header_dir else [])])
        for index, code in enumerate(units):
            cuda = request.is_cuda(request.units[index])
            headers = light.unit_headers(code, kit, cuda=cuda, generous=generous)
            plan.files |= {f".headers{index}/{name}": text for name, text in headers.files.items()}
            flags = ["-isystem", f".headers{index}", "-isystem", str(kit.include_dir), *headers.flags]
            if headers.takes_host_header and host_header_dir is not None:
                flags += ["-include", str(host_header_dir / HOST_HEADER)]
            command = self.recipe.compile(index, flags)
            if cuda and not generous and (passes := self._nvcc_passes(command, index)):
                plan.add_passes(passes)
            else:
                plan.compiles.append(command)
        with_cublas = any(name.startswith("cublas") for code in units for name in code.names)
        link = self.recipe.link_light(
            kit.library, None if generous else kit.stubs_dir, with_cublas=with_cublas
        )
        return self._build(plan, link)

    def _nvcc_passes(self, command: list[str], index: int) -> nvcc.Passes | None:
        folder = f".nvcc{index}"
        plan = _Plan(files={f"{folder}/.keep": ""})
        result = self._run([[nvcc.dry_run(command, folder)]], plan)
        return nvcc.split_passes(result.log, f"_assay_unit_{index}") if result.ok else None

    def _build(self, plan: _Plan, link: list[str]) -> CommandResult:
        return self._run([plan.compiles, plan.joins, [link] if self.recipe.can_link else []], plan)

    def _run(self, stages: list[list[list[str]]], plan: _Plan) -> CommandResult:
        toolchain = self.recipe.toolchain
        return run_commands(
            [stage for stage in stages if stage],
            files={name: text.encode() for name, text in (self.recipe.request.texts() | plan.files).items()},
            outputs=[OUTPUT],
            readable=[*toolchain.readable(), *plan.readable],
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


def _declined(reason: str) -> Outcome:
    return Outcome("compile_error", "light", reason, reason)


def _first_error(log: str) -> str:
    lines = [line.strip() for line in log.splitlines()]
    first = next((line for line in lines if "error" in line or "undefined" in line), "no message")
    return f"the light header gave: {first[:300]}"
