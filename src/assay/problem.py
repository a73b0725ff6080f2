"""A problem and a candidate as plain data, whatever format they came in."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Precision = Literal["fp32", "fp16", "bf16"]


class Record(BaseModel):
    """Immutable data that crosses a process boundary as checked JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")


class Source(Record):
    name: str
    text: str
    companions: dict[str, str] = {}
    """The files that belong to it, by relative path."""
    language: str = "python"

    @property
    def is_compiled(self) -> bool:
        return self.language in ("c", "c++", "cuda")


class Workload(Record):
    """One set of input sizes."""

    id: str
    constants: dict[str, str] = {}
    """Python literals that replace the problem's constants when inputs are drawn."""
    backward: bool = False
    """Gradients are computed too, and count as outputs."""
    timed: bool = True
    stored: bool = False
    """Some of its inputs are given, and not drawn."""
    details: str = ""
    """JSON that only its format understands."""


class Problem(Record):
    format: str
    source: Source
    workloads: tuple[Workload, ...] = ()
    """Empty where only the problem's code can tell."""
    selection: tuple[str, ...] = ()
    """Then these patterns choose among them."""
    precision: Precision = "fp32"
    constants: dict[str, str] = {}
    """Python literals that replace the problem's constants everywhere."""
    details: str = ""
    """JSON that only its format understands."""
