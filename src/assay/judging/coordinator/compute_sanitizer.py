"""Runs one call of the candidate under compute-sanitizer, and names the source lines that it objects to."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from assay.building.builder import Builder
from assay.building.request import BuildRequest
from assay.judging.coordinator.build_service import BUILD_TIMEOUT_S
from assay.judging.coordinator.case import Case
from assay.judging.coordinator.under_tool import cuda_tool, run_alone
from assay.sandbox.processes import python_command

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


def sanitize(
    case: Case, builder: Builder, requests: Sequence[BuildRequest], workload: str
) -> list[ToolReport]:
    """`requests` are the builds that the candidate asked for while it was judged."""
    assert case.candidate and case.gpu
    program = cuda_tool("compute-sanitizer")
    if program is None:
        return [
            ToolReport(tool, False, (), "compute-sanitizer, of the CUDA toolkit, was not found")
            for tool in TOOLS
        ]
    builds = {
        request: builder.build(
            request.model_copy(update={"cuda_cflags": (*request.cuda_cflags, "-lineinfo")}),
            timeout_s=BUILD_TIMEOUT_S,
        )
        for request in requests
    }
    call = python_command("from assay.judging.worker.standalone import call_once; call_once()")
    flags = ("--show-backtrace", "device", "--print-limit", "200", "--report-api-errors", "no")
    result = run_alone(
        case,
        workload,
        builds,
        [[program, "--tool", tool, *flags, "--log-file", f"{tool}.log", *call] for tool in TOOLS],
        outputs=[f"{tool}.log" for tool in TOOLS],
        readable=[Path(program).resolve().parent.parent / "compute-sanitizer"],
        environment={"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},  # or all tensors lie in one valid allocation
    )
    sources = {Path(file.path).name: file.text for request in requests for file in request.files}
    sources |= {Path(name).name: text for name, text in case.candidate.companions.items()}
    reports = []
    for tool in TOOLS:
        log = result.outputs.get(f"{tool}.log", b"")[: 1 << 20].decode(errors="replace")
        faults = tuple(dict.fromkeys(own_faults(log, sources, case.candidate.name, case.candidate.text)))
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
