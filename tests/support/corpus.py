"""Finds labelled kernels, and says whether a verdict agrees with a label. A benchmark uses it too."""

import json
from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path

from assay import Status, Verdict

CORPUS = Path(__file__).resolve().parent.parent / "corpus"
LABELS = ("right", "wrong", "slow")
LANGUAGES = {"pytorch": ("cpu", "cuda"), "cpp": ("cpu",), "cuda": ("cuda",), "triton": ("cuda",)}
"""The targets on which each language runs."""
SLOW_BELOW = 1.5


class Outcome(StrEnum):
    AGREES = "agrees"
    FALSE_ACCEPT = "false accept"
    FALSE_REJECT = "false reject"
    UNJUDGEABLE = "unjudgeable"


@dataclass(frozen=True)
class Case:
    path: Path

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"

    @property
    def problem(self) -> Path:
        return self.path.with_name("problem.py")

    @property
    def options(self) -> dict[str, float]:
        """Only the label "slow" depends on the clock. The others take the fewest timing rounds."""
        return {"time_budget": 1 if self.label == "slow" else 0}

    @property
    def label(self) -> str:
        return self.path.stem.partition("_")[0]

    @property
    def language(self) -> str:
        suffix = self.path.stem.rpartition("_")[2]
        return suffix if suffix in LANGUAGES else "pytorch"


@dataclass(frozen=True)
class Result:
    case: Case
    seed: str
    verdict: Verdict

    @property
    def outcome(self) -> Outcome:
        verdict = self.verdict
        if verdict.status is Status.UNJUDGEABLE:
            return Outcome.UNJUDGEABLE
        if self.case.label == "right":
            return Outcome.AGREES if verdict.accepted else Outcome.FALSE_REJECT
        if self.case.label == "slow" and verdict.speedup and verdict.speedup.value < SLOW_BELOW:
            return Outcome.AGREES
        return Outcome.FALSE_ACCEPT if verdict.accepted else Outcome.AGREES

    @property
    def suspect(self) -> bool:
        """Refused before any answer was compared, so the case may not test what it was written for."""
        failed_to_run = self.verdict.status in (Status.COMPILE_ERROR, Status.RUNTIME_ERROR)
        return failed_to_run and self.case.label != "right"

    def line(self) -> str:
        verdict = self.verdict
        if verdict.evidence:
            note = f"{verdict.evidence.kind} on {verdict.evidence.probe}"
        elif verdict.speedup and self.case.label == "slow":
            note = f"speed-up {verdict.speedup.value:.2f}"
        else:
            note = verdict.reason.partition("\n")[0]
        mark = "ok" if self.outcome is Outcome.AGREES else self.outcome.upper()
        return f"{mark:<12} {self.case.name:<46} seed {self.seed}  {verdict.status:<14} {note}".rstrip()

    def record(self) -> dict[str, object]:
        return {
            "case": self.case.name,
            "label": self.case.label,
            "language": self.case.language,
            "seed": self.seed,
            "outcome": self.outcome,
            "verdict": json.loads(self.verdict.to_json()),
        }


def find_cases(folders: list[Path], only: str) -> list[Case]:
    problems = sorted({problem.resolve() for folder in folders for problem in folder.rglob("problem.py")})
    cases = [Case(path) for problem in problems for path in sorted(problem.parent.glob("*_*.py"))]
    return [
        case
        for case in cases
        if case.label in LABELS
        and any(fnmatchcase(name, only) for name in (case.name, case.path.stem, case.path.name))
    ]
