"""Runs over a FlashInfer-Bench trace set or a folder of SOL-ExecBench problems, and the traces they leave."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from assay.batch.plan import BadJob, Plan, PlannedJob
from assay.errors import UsageError
from assay.formats.documents import parse_json
from assay.formats.flashinfer_trace import traces
from assay.formats.sources import read_source
from assay.judging.job import Job
from assay.storage.files import replace_file, writing
from assay.text import encodable
from assay.verdict import Verdict

TRACES = "traces"


def read_trace_set(folder: Path) -> Plan | None:
    """None for a folder of neither kind."""
    bad_jobs: list[BadJob] = []
    if (folder / "definitions").is_dir():
        definitions = dict(_named(folder / "definitions", "name", bad_jobs))
        by_name = {name: path for path, name in definitions.items()}
        pairs = []
        for path, name in _named(folder / "solutions", "definition", bad_jobs):
            if name in by_name:
                pairs.append((by_name[name], path))
            else:
                bad_jobs.append(BadJob.at(path, None, f"The trace set has no definition named {name}."))
    elif problems := sorted(folder.rglob("definition.json")):
        pairs = [
            (path, solution) for path in problems for solution in sorted(path.parent.glob("solution*.json"))
        ]
    else:
        return None
    if not pairs and not bad_jobs:
        raise UsageError(f"{folder} holds definitions, but no solutions.")
    numbers = {problem: number for number, problem in enumerate(dict(pairs), 1)}
    samples: Counter[Path] = Counter()
    jobs = []
    for problem, solution in pairs:
        names = encodable(str(problem)), encodable(str(solution))
        jobs.append(
            PlannedJob(*names, 0, problem, solution, solution, None, None, numbers[problem], samples[problem])
        )
        samples[problem] += 1
    return Plan(jobs, bad_jobs, [encodable(str(problem)) for problem in numbers])


def write_traces(out: Path, judged: Iterable[tuple[Job, Verdict]]) -> None:
    """They replace Assay's earlier traces of the same solutions. The folder may hold others, which stay."""
    files: dict[Path, list[bytes]] = {}
    for job, verdict in judged:
        path = out / TRACES / traces.place_in_trace_set(job.problem, job.candidate)
        files.setdefault(path, []).extend(traces.lines(job.problem, job.candidate, verdict))
    for path, lines in files.items():
        renewed = set(map(_own_solution, lines))
        with writing(path):
            earlier = path.read_bytes().splitlines() if path.exists() else []
        if lines:
            replace_file(
                path, [*(line + b"\n" for line in earlier if _own_solution(line) not in renewed), *lines]
            )


def _own_solution(line: bytes) -> str | None:
    try:
        trace = json.loads(line)
        return str(trace["solution"]) if trace["evaluation"]["log"].startswith(traces.SIGNATURE) else None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _named(folder: Path, key: str, bad_jobs: list[BadJob]) -> Iterator[tuple[Path, str]]:
    for path in sorted(folder.rglob("[!.]*.json")):
        try:
            fields = parse_json(read_source(path, "file").text, path.name)
        except UsageError as error:
            bad_jobs.append(BadJob.at(path, None, str(error)))
            continue
        if isinstance(fields, dict) and isinstance(fields.get(key), str):
            yield path, fields[key]
        else:
            bad_jobs.append(BadJob.at(path, None, f"{key}: the field is missing, or is not text."))
