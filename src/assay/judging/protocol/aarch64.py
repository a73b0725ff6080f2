"""What the coordinator asks of this target's referee, and what it gets back."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from assay.compiler_baseline import Baseline
from assay.judging.protocol.orders import Outcome, Progress
from assay.problem import Record, Source
from assay.targets.aarch64.tools import Tools


class Brief(Record):
    problem: Source
    cpu: str
    tools: Tools
    cache_dir: str
    candidate: Source | None = None
    """None asks for the baseline alone."""
    secret: str = ""
    timeout_s: float | None = None
    rtol: float | None = None
    atol: float | None = None


class Finding(Record):
    kind: Literal["finding"] = "finding"
    outcome: Outcome
    layers: tuple[str, ...] = ()
    baseline: Baseline | None = None


BRIEF = TypeAdapter(Brief)
REPORT: TypeAdapter[Progress | Finding] = TypeAdapter(
    Annotated[Progress | Finding, Field(discriminator="kind")]
)
