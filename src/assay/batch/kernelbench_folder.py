"""Reads one of KernelBench's run folders, and finds its problems."""

import re
from pathlib import Path

from assay.batch.plan import BadJob, Plan, PlannedJob
from assay.errors import UsageError
from assay.text import encodable

_CANDIDATE = re.compile(r"level_([0-9]+)_problem_([0-9]+)_sample_([0-9]+)_kernel\.py")
_PROBLEM = re.compile(r"([0-9]+)_.*\.py")
_PATTERN = "level_L_problem_N_sample_S_kernel.py"


def read_run_folder(folder: Path, problems: Path) -> Plan:
    """Problems are named as `level1/19_ReLU.py`, so that a run resumes however the folders are spelt."""
    candidates, bad_jobs = _candidates(folder)
    levels = sorted({level for level, _, _ in candidates})
    known = {level: _problems_of(level, problems, only_level=len(levels) == 1) for level in levels}
    jobs = []
    for (level, problem_id, sample_id), path in sorted(candidates.items()):
        if (problem := known[level].get(problem_id)) is None:
            bad_jobs.append(
                BadJob.at(path, None, f"{problems} has no problem {problem_id} of level {level}.")
            )
            continue
        jobs.append(
            PlannedJob(
                problem=_name(level, problem),
                candidate=path.name,
                repeat=0,
                problem_path=problem,
                candidate_path=path,
                named_in=path,
                line=None,
                level=level,
                problem_id=problem_id,
                sample_id=sample_id,
                labels={"level": level},
            )
        )
    labels = {
        _name(level, path): {"level": level} for level in levels for _, path in sorted(known[level].items())
    }
    return Plan(jobs, bad_jobs, list(labels), problem_labels=labels)


def _candidates(folder: Path) -> tuple[dict[tuple[int, int, int], Path], list[BadJob]]:
    found: dict[tuple[int, int, int], Path] = {}
    bad_jobs = []
    for path in _listing(folder):
        if match := _CANDIDATE.fullmatch(path.name):
            first = found.setdefault((int(match[1]), int(match[2]), int(match[3])), path)
            if first != path:
                bad_jobs.append(BadJob.at(path, None, f"It has the same numbers as {first.name}."))
        elif path.name.startswith("level_") and path.suffix == ".py":
            bad_jobs.append(BadJob.at(path, None, f"Its name is not of the form {_PATTERN}."))
    if not found:
        raise UsageError(f"{folder} is not a KernelBench run folder: no file in it is named {_PATTERN}.")
    return found, bad_jobs


def _problems_of(level: int, problems: Path, *, only_level: bool) -> dict[int, Path]:
    folders = [problems / f"level{level}", problems / "KernelBench" / f"level{level}"]
    # Every level counts from 1, so a folder of another level would pair the wrong files.
    named = re.fullmatch(r"level_?([0-9]+)", problems.resolve().name)
    if int(named[1]) == level if named else only_level:
        folders.append(problems)
    _listing(problems)
    found: dict[int, Path] = {}
    for folder in [folder for folder in folders if folder.is_dir()][:1]:
        for path in _listing(folder):
            if (match := _PROBLEM.fullmatch(path.name)) and found.setdefault(int(match[1]), path) != path:
                raise UsageError(f"{found[int(match[1])]} and {path.name} have the same number.")
    if not found:
        raise UsageError(
            f"{problems} holds no problems of level {level}, such as level{level}/1_Name.py. "
            "Name KernelBench's folder with --problems."
        )
    return found


def _listing(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError as error:
        raise UsageError(f"Cannot read the folder {folder}: {error.strerror}.") from None


def _name(level: int, problem: Path) -> str:
    return encodable(f"level{level}/{problem.name}")
