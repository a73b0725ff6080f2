"""A problem and a candidate as plain data, whatever format they came in."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

Precision = Literal["as-written", "fp32", "fp16", "bf16"]
Allowed = Literal["tf32", "fp16", "bf16", "overflow"]


class Record(BaseModel):
    """Immutable data that crosses a process boundary as checked JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")


class Source(Record):
    name: str
    text: str
    companions: dict[str, str] = {}
    """Further files that it needs, by relative path."""
    language: str = "python"

    @property
    def is_compiled(self) -> bool:
        return self.language in ("c", "c++", "cuda")


class View(Record):
    """What one process sees of this machine, besides Python and the toolchain."""

    readable: tuple[str, ...] = ()
    own: tuple[str, ...] = ()
    """The paths whose kernels count as the candidate's own, and not as a library's."""
    import_path: tuple[str, ...] = ()
    packages: dict[str, str] = {}
    """From a place on the import path to a path of this machine."""
    problem_files: dict[str, str] = {}
    """The same, from a name beside the problem's file."""
    files: dict[str, str] = {}
    """And from one beside the candidate's."""
    environment: dict[str, str] = {}
    stamp: str = ""
    """It changes when the packages or the files do."""


class Workload(Record):
    """One set of input sizes."""

    id: str
    constants: dict[str, str] = {}
    """Python literals that replace the problem's constants when inputs are generated."""
    backward: bool = False
    """Gradients are computed too, and count as outputs."""
    timed: bool = True
    stored: bool = False
    """Some of its inputs are given as data, and not generated."""
    details: str = ""
    """JSON that only its format understands."""


class Problem(Record):
    format: str
    source: Source
    workloads: tuple[Workload, ...] = ()
    """Empty if they are only known after running the problem's code."""
    selection: tuple[str, ...] = ()
    """Patterns that select among the workloads that the problem's code lists."""
    precision: Precision = "fp32"
    constants: dict[str, str] = {}
    """Python literals that replace the problem's constants everywhere."""
    details: str = ""
    """JSON that only its format understands."""
