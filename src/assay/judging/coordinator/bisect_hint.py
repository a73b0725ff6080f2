"""The `assay bisect` command that a verdict offers after a failed build."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from assay.building.architectures import arch_flags
from assay.building.cache import Cache, CacheKey, sha256_text
from assay.building.compile_commands import CompileCommands
from assay.building.request import BuildReport, BuildRequest
from assay.building.toolchain import Toolchain
from assay.errors import MachineError
from assay.judging.coordinator.build_service import Prebuilt
from assay.judging.job import Job
from assay.verdict import Status, Verdict

_TIMEOUT = "--timeout", "300"
_CUT_BY_LABELS = "--split", r"^(\w+):"
_HAS_DEFINITIONS = (".py", ".c", ".cc", ".cpp", ".cxx", ".cu", ".s")
# The command runs outside the sandbox, and the candidate chose its flags: none may name a file or a program.
_HARMLESS = re.compile(
    r"-O\w?|-std=[\w+]+|-[DU]\w+(?:=\w*)?|-(?:w|W[\w-]+(?:=[\w-]+)?)|-m(?!llvm)[a-z][\w.-]*(?:=[\w.+-]+)?"
    r"|-f(?:(?:no-)?(?:fast-math|unroll-loops|openmp|permissive)|(?:constexpr|template)-[a-z-]+=\d+)"
    r"|--?(?:use_fast_math|(?:expt-)?extended-lambda|lineinfo|maxrregcount=\d+|arch=\w+)"
    r"|-gencode=arch=\w+,code=\w+|-Xptxas=-O\d"
)


@dataclass(frozen=True)
class FailedSourcesKey(CacheKey):
    request_sha256: str


def bisect_command(
    job: Job, verdict: Verdict, made: Prebuilt, cache_dir: Path, architecture: str | None
) -> str:
    """Empty unless a build failed."""
    late_build = any(build.status == "timeout" for build in verdict.builds) or (
        job.is_c_function and not any(workload.calls_checked for workload in verdict.workloads)
    )
    if not (verdict.status is Status.COMPILE_ERROR or (verdict.status is Status.TIMEOUT and late_build)):
        return ""
    for request, built in made.items():
        with suppress(MachineError):
            if built.report.status != "built" and (
                found := _for_build(request, built.report, cache_dir, architecture)
            ):
                return found
    return for_candidate(job)


def _for_build(request: BuildRequest, report: BuildReport, cache_dir: Path, architecture: str | None) -> str:
    """On a copy of the failing unit, which is kept in the cache. Empty if no unit is to blame."""
    texts = request.texts()
    units = sorted(request.units, key=lambda unit: (request.is_cuda(unit), len(texts[unit])), reverse=True)
    blamed = (
        unit
        for unit in units
        if report.status == "timeout" or re.search(rf"{re.escape(unit)}[:(]\d", report.log)
    )
    if (unit := next(blamed, None)) is None:
        return ""
    key, cache = FailedSourcesKey(sha256_text(request.model_dump_json())), Cache(cache_dir)
    if not cache.contains(key):
        cache.publish(key, {f"sources/{name}": text.encode() for name, text in texts.items()})
    with cache.lookup(key) as entry:
        if entry is None:
            return ""
        folder = entry.folder / "sources"
    own = {
        name: tuple(filter(_HARMLESS.fullmatch, getattr(request, name))) for name in ("cflags", "cuda_cflags")
    }
    inside = (path for path in request.include_dirs if re.fullmatch(r"[\w./-]+", path))
    harmless = request.model_copy(
        update={**own, "include_dirs": tuple(str(folder / path) for path in inside)}
    )
    wanted = arch_flags(architecture, "", harmless.cuda_cflags) if request.with_cuda else []
    words = CompileCommands(harmless, Toolchain.discover(), wanted).compiler_and_flags(
        request.units.index(unit)
    )
    return _command(str(folder / unit), f"{shlex.join(words)} -c {{}}", report.key or key.digest(), _TIMEOUT)


def for_candidate(job: Job) -> str:
    """With the judge itself as the compiler, so that the candidate's code stays in the sandbox."""
    problem, candidate = job.paths
    suffix = PurePosixPath(candidate).suffix.lower()
    if suffix not in _HAS_DEFINITIONS:
        return ""
    judging = job.options.command(problem, "{}", job.seed).replace("'{}'", "{}")
    flags = (*_TIMEOUT, *(_CUT_BY_LABELS if suffix == ".s" else ()))
    return _command(candidate, judging, sha256_text(job.candidate.text), flags)


def _command(source: str, candidate: str, digest: str, flags: Sequence[str]) -> str:
    source = f"./{source}" if source.startswith("-") else source
    return shlex.join(
        ["assay", "bisect", source, "--candidate", candidate, *flags, "--out", f"bisect-{digest[:8]}"]
    )
