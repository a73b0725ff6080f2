"""Runs one call of the candidate under compute-sanitizer, and names the source lines that it objects to."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from assay.judging.coordinator.attempt import Evaluation
from assay.judging.coordinator.build_service import (
    BUILD_TIMEOUT_S,
    BuildService,
    pause_compilers_while_timing,
)
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.under_tool import StandaloneRun, cuda_tool
from assay.judging.protocol.referee import AttemptSpec
from assay.sandbox.processes import python_command
from assay.targets.lease import SLOTS
from assay.verdict import Check, Status

TOOLS = ("memcheck", "racecheck", "initcheck")
_MOST_REPORTS = 5
_PREFIX = "========= "
_FRAME = re.compile(r"\bat .*? in (?:\S*/)?(?P<file>[^\s/:]+):(?P<line>\d+)")
_FINISHED = re.compile(r"(ERROR|RACECHECK) SUMMARY")


@dataclass(frozen=True)
class ToolReport:
    tool: str
    ran: bool
    faults: tuple[str, ...]
    """Each has its headline first."""
    log: str = ""


def with_sanitizer_findings(
    evaluation: Evaluation, spec: AttemptSpec, executor: Executor, builds: BuildService
) -> Evaluation:
    if executor.gpu is None:
        return evaluation.warning("not-sanitized", "compute-sanitizer needs the cuda target.")
    context, workloads = builds.context, evaluation.observations.workloads
    chosen = next((each for each in workloads if each.status is not Status.ACCEPTED), workloads[0])
    context.progress("Running compute-sanitizer")
    try:
        executor.lease.enter(SLOTS, context.check_cancelled)
        with pause_compilers_while_timing(context):
            reports = _sanitize(StandaloneRun(spec, chosen.id, {}, executor.gpu, context), builds)
    finally:
        executor.lease.leave()
    checks = [
        Check(id=report.tool, result="failed" if report.faults else "passed" if report.ran else "skipped")
        for report in reports
    ]
    checked = chosen.model_copy(update={"checks": (*chosen.checks, *checks)})
    evaluation = evaluation.observing(
        workloads=tuple(checked if each is chosen else each for each in workloads)
    )
    if faults := [f"{report.tool}: {fault}" for report in reports for fault in report.faults]:
        headline = faults[0].splitlines()[0]
        return evaluation.concluding(status=Status.MEMORY_FAULT, reason=headline, detail="\n".join(faults))
    if silent := [report for report in reports if not report.ran]:
        message = f"{', '.join(report.tool for report in silent)} did not finish: {silent[0].log}"
        return evaluation.warning("not-sanitized", message)
    return evaluation


def _sanitize(standalone: StandaloneRun, builds: BuildService) -> list[ToolReport]:
    candidate = standalone.spec.candidate
    assert candidate
    if (program := cuda_tool("compute-sanitizer")) is None:
        lack = "compute-sanitizer, of the CUDA toolkit, was not found"
        return [ToolReport(tool, False, (), lack) for tool in TOOLS]
    with_lines = {
        request: builds.builder.build(
            request.model_copy(update={"cuda_cflags": (*request.cuda_cflags, "-lineinfo")}),
            timeout_s=BUILD_TIMEOUT_S,
        )
        for request in builds.fulfilled
    }
    call = python_command("from assay.judging.worker.standalone import call_once; call_once()")
    flags = ("--show-backtrace", "device", "--print-limit", "200", "--report-api-errors", "no")
    result = replace(standalone, builds=with_lines).run(
        [[program, "--tool", tool, *flags, "--log-file", f"{tool}.log", *call] for tool in TOOLS],
        outputs=[f"{tool}.log" for tool in TOOLS],
        readable=[Path(program).resolve().parent.parent / "compute-sanitizer"],
        environment={"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},  # or all tensors lie in one valid allocation
    )
    sources = {Path(file.path).name: file.text for request in with_lines for file in request.files}
    sources |= {Path(name).name: text for name, text in candidate.companions.items()}
    reports = []
    for tool in TOOLS:
        log = result.outputs.get(f"{tool}.log", b"")[: 1 << 20].decode(errors="replace")
        faults = tuple(dict.fromkeys(own_faults(log, sources, candidate.name, candidate.text)))
        ran = bool(faults) or (result.ok and bool(_FINISHED.search(log)))
        reports.append(ToolReport(tool, ran, faults[:_MOST_REPORTS], (log + result.log).strip()[-600:]))
    return reports


def own_faults(
    log: str, sources: Mapping[str, str], candidate_name: str, candidate_text: str
) -> Iterator[str]:
    """The reports that name a line of the candidate's. Libraries read padding and race on purpose."""
    lines = [line.removeprefix(_PREFIX.strip()).removeprefix(" ") for line in log.splitlines()]
    for report in re.split(r"\n(?=\S)", "\n".join(lines)):
        places = [
            _place(frame["file"], int(frame["line"]), sources, candidate_name, candidate_text)
            for frame in _FRAME.finditer(report)
            if frame["file"] in sources or frame["file"] == candidate_name
        ]
        if places and not report.startswith("Warning"):
            headline = re.sub(r" at .*", "", report.splitlines()[0].removeprefix("Error: "))
            yield "\n".join([f"{headline} at {places[0]}", *(f"  and at {place}" for place in places[1:4])])


def _place(
    file: str, number: int, sources: Mapping[str, str], candidate_name: str, candidate_text: str
) -> str:
    text = "".join(sources.get(file, candidate_text).splitlines()[number - 1 : number]).strip()
    copies = [at for at, line in enumerate(candidate_text.splitlines(), 1) if text and line.strip() == text]
    return f"{candidate_name}:{copies[0]}: {text}" if len(copies) == 1 else f"{file}:{number}: {text}"
