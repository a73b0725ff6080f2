"""Finds labelled kernels, and says whether a verdict agrees with a label. A benchmark uses it too."""

from dataclasses import dataclass
from pathlib import Path

from assay import Status, Verdict
from assay.backports import StrEnum

CORPUS = Path(__file__).resolve().parent.parent / "corpus"
LABELS = ("right", "wrong", "slow")
LANGUAGES = {"pytorch": ("cpu", "cuda"), "cpp": ("cpu",), "cuda": ("cuda",), "triton": ("cuda",)}
"""The targets on which each language runs."""
SLOW_BELOW = 1.5
PROBLEM_FILES = ("problem.py", "definition.json")


class Outcome(StrEnum):
    AGREES = "agrees"
    FALSE_ACCEPT = "false accept"
    FALSE_REFUSAL = "false refusal"
    UNJUDGEABLE = "unjudgeable"


@dataclass(frozen=True)
class Case:
    path: Path

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"

    @property
    def problem(self) -> Path:
        return next(path for name in PROBLEM_FILES if (path := self.path.with_name(name)).exists())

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


def outcome_of(label: str, verdict: Verdict) -> Outcome:
    if verdict.status is Status.UNJUDGEABLE:
        return Outcome.UNJUDGEABLE
    if label == "right":
        return Outcome.AGREES if verdict.accepted else Outcome.FALSE_REFUSAL
    if label == "slow" and verdict.speedup and verdict.speedup.value < SLOW_BELOW:
        return Outcome.AGREES
    return Outcome.FALSE_ACCEPT if verdict.accepted else Outcome.AGREES


def find_cases(folder: Path) -> list[Case]:
    folders = sorted({problem.parent.resolve() for name in PROBLEM_FILES for problem in folder.rglob(name)})
    cases = [Case(path) for each in folders for path in sorted(each.glob("*_*.py"))]
    return [case for case in cases if case.label in LABELS]
