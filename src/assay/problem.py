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
    """C, C++ and CUDA files beside it that it names, by relative path."""


class Workload(Record):
    """One set of input sizes."""

    id: str
    constants: dict[str, str] = {}
    """Python literals that replace the problem's constants when inputs are drawn."""
    backward: bool = False
    """Gradients are computed too, and count as outputs."""


class Problem(Record):
    format: str
    source: Source
    workloads: tuple[Workload, ...]
    precision: Precision = "fp32"
    constants: dict[str, str] = {}
    """Python literals that replace the problem's constants everywhere."""
    output_arguments: tuple[int, ...] = ()
    """Positions of the arguments that a call fills, where it does not return its outputs."""
