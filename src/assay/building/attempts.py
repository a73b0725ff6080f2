"""Carries out one build: against the shim headers where it can, and torch's real ones where it cannot."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from assay.building.compile_commands import OUTPUT, CompileCommands
from assay.building.machine_faults import broken_compiler, first_error, missing_file
from assay.building.request import Route, Status
from assay.building.shim import fallback, final_errors, nvcc
from assay.building.shim.real_headers import RealHeaders
from assay.building.shim.scanning import Code, expand
from assay.building.shim.support import HOST_HEADER, ShimSupport
from assay.building.shim.unit_headers import starts_with_torch, unit_headers
from assay.sandbox.commands import CommandResult, run_commands

_PLAIN_FLAG = re.compile(r"-O[0-3]?|-W[\w=-]+|-w")


@dataclass(frozen=True)
class BuildOutcome:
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


@dataclass
class Attempts:
    commands: CompileCommands
    timeout_s: float
    progress: Callable[[str], None]
    may_use_real_headers: bool = True
    _started: float = field(default_factory=time.monotonic)

    def with_shim(self, shim: ShimSupport, host_header_dir: Path | None, real: RealHeaders) -> BuildOutcome:
        """If the outcome has a `fallback_reason`, only the real headers can tell whether the code builds."""
        request = self.commands.request
        if fallback.is_too_large(request):
            return _needs_real_headers("the sources are too large to scan")
        texts = request.texts()
        units = {unit: expand(unit, texts, request.include_dirs) for unit in request.units}
        for name, code in units.items():
            if reason := fallback.needs_real_headers(code, request.flags_for(name), shim.header_index):
                return _needs_real_headers(f"{name} {reason}")
        self.progress(f"Compiling {request.name}")
        for complete in (False, True):
            result = self._compile_with_shim(list(units.values()), shim, host_header_dir, complete=complete)
            if result.timed_out or (result.ok and self._lacks_only_its_own(result.log, units, real)):
                return self._outcome(result, "light")
            if log := final_errors.final_part(result.log, texts, units, real.names, is_complete=complete):
                return BuildOutcome("compile_error", "light", log)
            if outcome := None if complete else self._refused_by_precompiled(result.log, units, real):
                return outcome
        reason = f"the shim headers gave: {first_error(result.log)}"
        return self._outcome(replace(result, ok=False), "light", reason)

    def full(self, reason: str) -> BuildOutcome:
        """Without the shim, for the reason given."""
        request = self.commands.request
        plain = request.kind == "plain"
        how = "" if plain else f" with torch's full headers, which takes a minute, because {reason}"
        self.progress(f"Compiling {request.name}{how}")
        compiles = [self.commands.compile(index) for index in range(len(request.units))]
        result = self._build(_Plan(compiles), self.commands.link())
        return self._outcome(result, "plain" if plain else "full", reason)

    def _lacks_only_its_own(self, log: str, units: Mapping[str, Code], real: RealHeaders) -> bool:
        """Any other symbol that is undefined may be one that the real headers define inline."""
        if not (symbols := final_errors.undefined_symbols(log)):
            return True
        found = [real.names(code, self.commands.request.is_cuda(name)) for name, code in units.items()]
        return all(names and final_errors.is_own_function(each, names) for names in found for each in symbols)

    def _refused_by_precompiled(
        self, log: str, units: Mapping[str, Code], real: RealHeaders
    ) -> BuildOutcome | None:
        """If the first error lies in host code, asks g++ for its first error with the real headers."""
        request, name = self.commands.request, final_errors.first_error_file(log)
        if name not in units or request.is_cuda(name) or host_header_variant(request.cflags) is None:
            return None
        first = next(iter(fallback.torch_includes(units[name])), None)
        if first != "torch/extension.h" or not starts_with_torch(units[name]):
            return None
        started, header = time.monotonic(), real.precompiled() if self.may_use_real_headers else None
        self._started += time.monotonic() - started
        if header is None:
            return None
        command = self.commands.compiler_and_flags(request.units.index(name), ["-include", str(header)])
        command += ["-O0", "-fsyntax-only", "-Wfatal-errors", name]
        result = self._run([[command]], _Plan(readable=[header.parent]))
        is_refused = not (result.ok or result.timed_out) and final_errors.first_error_file(result.log)
        return (
            self._outcome(result, "full", f"the shim headers gave: {first_error(log)}")
            if is_refused
            else None
        )

    def _compile_with_shim(
        self, units: Sequence[Code], shim: ShimSupport, host_header_dir: Path | None, *, complete: bool
    ) -> CommandResult:
        """With `complete` no shortcut is taken, in case one made the first attempt fail."""
        request = self.commands.request
        plan = _Plan(readable=[shim.runtime.parent, *([host_header_dir] if host_header_dir else [])])
        for index, code in enumerate(units):
            cuda = request.is_cuda(request.units[index])
            headers = unit_headers(code, shim, cuda=cuda, complete=complete)
            plan.files |= {f".headers{index}/{name}": text for name, text in headers.files.items()}
            flags = ["-isystem", f".headers{index}", "-isystem", str(shim.include_dir), *headers.flags]
            if headers.takes_host_header and host_header_dir is not None:
                flags += ["-include", str(host_header_dir / HOST_HEADER)]
            command = self.commands.compile(index, flags)
            if cuda and not complete and (passes := self._nvcc_passes(command, index)):
                plan.compiles += [passes.device, passes.host]
                plan.joins.append(passes.join)
                plan.files |= passes.files
            else:
                plan.compiles.append(command)
        with_cublas = any(name.startswith("cublas") for code in units for name in code.names)
        stubs_dir = None if complete else shim.stubs_dir
        link = self.commands.link_with_shim(shim.runtime, stubs_dir, with_cublas=with_cublas)
        return self._build(plan, link)

    def _nvcc_passes(self, command: list[str], index: int) -> nvcc.Passes | None:
        folder = f".nvcc{index}"
        plan = _Plan(files={f"{folder}/.keep": ""})
        result = self._run([[nvcc.dry_run(command, folder)]], plan)
        return nvcc.split_passes(result.log, f"_assay_unit_{index}") if result.ok else None

    def _build(self, plan: _Plan, link: list[str]) -> CommandResult:
        return self._run([plan.compiles, plan.joins, [link] if self.commands.can_link else []], plan)

    def _run(self, stages: list[list[list[str]]], plan: _Plan) -> CommandResult:
        toolchain, texts = self.commands.toolchain, self.commands.request.texts() | plan.files
        return run_commands(
            [stage for stage in stages if stage],
            files={name: text.encode() for name, text in texts.items()},
            outputs=[OUTPUT],
            readable=[*toolchain.readable(), *plan.readable],
            env=toolchain.environment(),
            stops_at_failure=True,
            timeout_s=max(self.timeout_s - (time.monotonic() - self._started), 0.001),
        )

    def _outcome(self, result: CommandResult, route: Route, reason: str = "") -> BuildOutcome:
        if result.timed_out:
            log = f"The build did not finish in {self.timeout_s:g} s."
            return BuildOutcome("timeout", route, log, reason)
        if result.ok and not self.commands.can_link:
            return BuildOutcome("built", route, result.log, reason)
        if result.ok and OUTPUT in result.outputs:
            return BuildOutcome("built", route, result.log, reason, result.outputs[OUTPUT])
        # A candidate can make the log say anything, so the machine is asked too.
        toolchain, with_cuda = self.commands.toolchain, self.commands.request.with_cuda
        lacking = missing_file(toolchain, result.log) if with_cuda else ""
        if lacking := lacking or (
            "" if route == "light" else broken_compiler(toolchain, with_cuda=with_cuda)
        ):
            return BuildOutcome("unavailable", route, lacking, reason)
        return BuildOutcome("compile_error", route, result.log or "The compiler wrote no library.", reason)


def _needs_real_headers(reason: str) -> BuildOutcome:
    return BuildOutcome("compile_error", "light", reason, reason)
