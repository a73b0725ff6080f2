"""The result of judging one candidate, as plain data: whether it is right, and how much faster."""

import pkgutil
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from assay.backports import StrEnum

CHECKS_VERSION = 2

Clock = Literal["device", "call", "source", "modelled"]
Arithmetic = Literal["fp64", "fp32", "tf32", "fp16", "bf16", "fp8"]
"""From the finest to the coarsest."""
Rules = Literal["strict", "source"]
_Count = Annotated[int, Field(ge=0, lt=2**63, examples=[1])]  # or the API's page shows the limit


class Status(StrEnum):
    ACCEPTED = "accepted"
    WRONG_ANSWER = "wrong_answer"
    COMPILE_ERROR = "compile_error"
    RUNTIME_ERROR = "runtime_error"
    MEMORY_FAULT = "memory_fault"
    OUT_OF_MEMORY = "out_of_memory"
    TIMEOUT = "timeout"
    RULE_VIOLATION = "rule_violation"
    UNJUDGEABLE = "unjudgeable"


class Part(BaseModel):
    """Immutable output data. Unknown keys are ignored, so that this version reads what a later one adds."""

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class Versioned(Part):
    """The top level of a JSON file, which states the version of its format."""

    schema_version: Literal[1] = Field(default=1, alias="schema")

    def to_json(self, *, indent: int | None = None) -> str:
        return self.model_dump_json(indent=indent)


class Note(Part):
    """A warning, or a layer of isolation. The id is stable; the message is for people."""

    id: str
    message: str


MACHINE_FAILURE = Note(id="machine-failure", message="The candidate is not to blame. Judge it again.")
"""The warning on an `unjudgeable` verdict that another try, or another machine, may turn into a real one."""
NO_OWN_KERNEL = "Its output needs no kernel of its own: library calls alone give the answer."


class Speedup(Part):
    """Baseline time over candidate time, with its 95% interval."""

    value: float
    low: float
    high: float
    clock: Clock


class Times(Part):
    """The candidate's or the baseline's time for one call, and its samples in the order taken."""

    scored_ns: float
    device_ns: float | None = None
    call_ns: float | None = None
    device_samples_ns: tuple[float, ...] = ()
    call_samples_ns: tuple[float, ...] = ()
    """Each timing round's time divided by its calls, with no overhead subtracted."""
    gated: bool = False
    """Its device time was taken behind the gate, and so holds none of the host's time."""

    @property
    def is_launch_bound(self) -> bool:
        """Back to back, the device would stand idle for much of the time."""
        return bool(self.device_ns and self.call_ns and self.call_ns > 1.5 * self.device_ns + 5000)


class Timing(Part):
    candidate: Times
    baseline: Times
    stop: Literal["converged", "budget", "fixed_count"]
    calls_per_round: int = 1
    round_overhead_ns: float = 0.0
    """The overhead of a round without calls, per call, measured on the baseline's worker."""
    switch_ns: float | None = None
    """The cost of one context switch on the GPU, measured on the baseline's worker."""
    calls_per_series: int = 1
    """Each sample of device time is the mean of so many calls behind one gate."""
    noise: float = 0.0
    """The part of the speed-up's relative margin that more rounds would shrink."""


class Roof(Part):
    """How close the candidate comes to the least time that the reference's work can take on this device."""

    share: float
    """That least time over the candidate's. Above 1, it does less than was counted."""
    limit: Literal["memory", "arithmetic"]
    bytes: float
    flops: float
    arithmetic: Arithmetic
    peak_bytes_per_s: float
    peak_flops_per_s: float | None
    """Null if there are too few operations to matter."""
    uncounted: tuple[str, ...] = ()
    """Operators that are missing from `flops`, so that the true share may be higher."""


class PeakMemory(Part):
    """The most bytes that torch allocates during one call, as each side reports it. Outputs count."""

    candidate: int
    baseline: int


class Evidence(Part):
    """Why an answer was refused. Values are text, since they may be NaN or infinite."""

    kind: Literal["imprecise", "fragile", "wrong"]
    probe: str
    call: int
    output: str = ""
    index: tuple[int, ...] | None = None
    expected: str = ""
    actual: str = ""
    allowed_error: str = ""
    mismatched: int = 0
    elements: int = 0
    pattern: str = ""
    smaller_case: dict[str, str] | None = None
    """Constants with which the same probe still fails."""


class Accuracy(Part):
    """How close the float outputs are to the exact result, on the problem's own inputs."""

    precision: Arithmetic
    """The finest whose tolerance they meet."""
    error_share: float
    """The worst error, as a share of what that tolerance allows."""


class Check(Part):
    id: str
    result: Literal["passed", "failed", "skipped"]
    note: str = ""


class Values(Part):
    """The inputs and outputs of one call, with tensors as nested lists."""

    inputs: list[JsonValue]
    outputs: list[JsonValue]
    expected: list[JsonValue]


class WorkloadResult(Part):
    id: str
    status: Status | None = None
    """Null if judging stopped for a reason outside this workload."""
    reason: str = ""
    inputs: tuple[str, ...] = ()
    calls_checked: int = 0
    checks: tuple[Check, ...] = ()
    speedup: Speedup | None = None
    speedup_end_to_end: Speedup | None = None
    timing: Timing | None = None
    roof: Roof | None = None
    peak_memory: PeakMemory | None = None
    figures: dict[str, float] = {}
    values: Values | None = None
    """Only where a sample was asked for."""


class Build(Part):
    id: str
    status: str
    route: Literal["light", "full", "plain"]
    cached: bool
    seconds: float
    fallback_reason: str = ""


class Launches(Part):
    """How often one call launches a GPU kernel, and what the longest of those launches uses."""

    count: _Count
    blocks: _Count
    threads: _Count
    """In a block."""
    registers: _Count
    spill_bytes: _Count | None = None
    """A thread's local memory. Null for a library's kernel, and in a CUDA graph."""


class Kernel(Part):
    id: str
    own: bool
    time_ns: float
    launches: Launches | None = None


class OwnKernels(Part):
    """How one call's time divides between the candidate's own code and libraries."""

    needed: bool | None = None
    """Whether the output is wrong when its own kernels do nothing. Null if that is not known."""
    share: float
    kernels: tuple[Kernel, ...]
    workload: str = ""
    """The one that the call was made on."""


class Verdict(Versioned):
    status: Status
    reason: str = ""
    passes_source_rules: bool | None = None
    speedup: Speedup | None = None
    speedup_end_to_end: Speedup | None = None
    """For calls back to back, with the host's work included."""
    roof: Roof | None = None
    """Of the workload that takes the candidate longest."""
    peak_memory: PeakMemory | None = None
    """The largest of all workloads."""
    figures: dict[str, float] = {}
    """The score as the upstream benchmark states it, or in modelled cycles."""
    target: str
    rules: Rules
    checks_version: int = CHECKS_VERSION
    seed: str | None
    hashes: dict[str, str]
    options: dict[str, str | float | bool | list[str] | dict[str, str] | None] = {}
    evidence: Evidence | None = None
    accuracy: Accuracy | None = None
    """Null if no floats were compared, or if they meet no type's tolerance."""
    detail: str = ""
    """A compiler's messages or a traceback."""
    log: str = ""
    """The start and the end of what the candidate printed."""
    replay: str = ""
    bisect: str = ""
    """After a failed build, a command that finds the definition at fault."""
    workloads: tuple[WorkloadResult, ...] = ()
    workload_count: int = 0
    """Includes the workloads that were not tried after a failure."""
    own_kernels: OwnKernels | None = None
    builds: tuple[Build, ...] = ()
    warnings: tuple[Note, ...] = ()
    isolation: tuple[Note, ...] = ()
    machine: dict[str, str | int] = {}
    attempts: int = 1
    """More than one if the first ran short of memory, or another job may have caused its failure."""
    finished: str = ""
    """When, in ISO 8601."""
    seconds: dict[str, float] = {}
    """Where the judge's own time went."""

    @property
    def accepted(self) -> bool:
        return self.status is Status.ACCEPTED

    @property
    def lacks_own_kernel(self) -> bool:
        """It is right, and is known to be just as right without any kernel of its own."""
        return self.accepted and self.own_kernels is not None and self.own_kernels.needed is False

    # The views are found by name, so that this data imports no way of showing it.
    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """For IPython, which would show every timing sample."""
        printer.text(pkgutil.resolve_name("assay.cli.display.notebook:as_line")(self))

    def _repr_html_(self) -> str:
        return str(pkgutil.resolve_name("assay.cli.display.notebook:as_html")(self))
