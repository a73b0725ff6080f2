"""What the coordinator needs for a verdict, and what one attempt at it gives."""

from dataclasses import dataclass, field
from pathlib import Path

from assay.formats import FORMATS
from assay.judging.protocol.orders import Lessons, ModelInit, Outcome, RefereeOptions
from assay.judging.protocol.seeds import derive
from assay.problem import Problem, Source
from assay.targets.gpus import Gpu


@dataclass(frozen=True)
class Case:
    problem: Problem
    candidate: Source | None
    """None puts the reference in the candidate's place."""
    options: RefereeOptions
    secret: str
    gpu: Gpu | None
    cache_dir: Path
    lessons: Lessons = field(default_factory=Lessons)
    baseline: Source | None = None
    untrusted_owner: str | None = None

    @property
    def recipe(self) -> ModelInit:
        if self.options.rules == "strict":
            return ModelInit(seed=derive(self.secret, "construction"))
        return ModelInit(seed=FORMATS[self.problem.format].upstream_seed, dropout=True)


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    layers: tuple[str, ...] = ()
    log: str = ""
