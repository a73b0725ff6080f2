"""What the coordinator asks of the AArch64 referee, and what it gets back."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from assay.compiler_baseline import Baseline
from assay.judging.options import Options
from assay.judging.protocol.referee import Finished, Observations, StageUpdate
from assay.problem import Record, Source
from assay.targets.aarch64.tools import Tools


class Aarch64Request(Record):
    problem: Source
    options: Options
    tools: Tools
    cache_dir: str
    candidate: Source | None = None
    """None asks for the compilers' baseline alone."""
    secret: str = ""
    validates_only: bool = False
    """The problem is checked, and the candidate is left alone."""


class Aarch64Report(Record):
    kind: Literal["report"] = "report"
    outcome: Finished
    observations: Observations = Observations()
    layers: tuple[str, ...] = ()
    baseline: Baseline | None = None


AARCH64_REQUEST = TypeAdapter(Aarch64Request)
AARCH64_MESSAGE: TypeAdapter[StageUpdate | Aarch64Report] = TypeAdapter(
    Annotated[StageUpdate | Aarch64Report, Field(discriminator="kind")]
)
