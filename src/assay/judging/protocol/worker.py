"""What a worker is asked, and what it may reply. Its replies are untrusted."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from assay.building.request import BuildReport, BuildRequest, JitNotice, StepRequest
from assay.memory.records import ArenaPlan, Mappings, OutputLocation
from assay.problem import Problem, Record, Source, View
from assay.roof.work import Work
from assay.timing.spec import Calibration, TimerSpec
from assay.verdict import Launches

MAX_REPLY_BYTES = 4 << 20
MAX_REASON = 600
MAX_DETAIL = 16_000
STANDALONE_FILE = "job.json"
"""Holds a `StandaloneRequest`, in the working folder of that run."""

MAX_ACTIVITIES = 200
MAX_CONSTANTS = 8192

CallMode = Literal[
    "plain",
    "measured",
    "guarded",
    "with_buffers",
    "inspected",
    "profiled",
    "profiled_in_full",
    "without_own_kernels",
    "gated",
    "prepared",
]
"""A guarded call's allocations have red zones. A call with buffers reports those that it changes.

An inspected call also reports on its operators, and a measured one its peak memory.
A gated call is only queued on the GPU, behind the gate, and is answered at once.
A prepared one says `Done` when it is ready, and again after its calls, for which it awaits the gate.
It answers `Finish` with its results and its peak memory.
"""

_Label = Annotated[str, Field(max_length=MAX_REASON)]
_Shape = Annotated[tuple[Annotated[int, Field(ge=0, lt=1 << 48)], ...], Field(max_length=32)]
_Nanoseconds = Annotated[float, Field(gt=0, lt=1e15)]


class ModelInit(Record):
    """How to construct an instance of the model."""

    seed: int
    dropout: bool = False
    moves: dict[int, tuple[float, int]] = {}
    """For the numbers of some `Constant`s: the value, and the seed of the values that replace it."""
    constants: dict[str, str] = {}
    """Of the workload, where each has a model of its own."""
    loads: "ModelInit | None" = None
    """A candidate takes the weights of this instance of the reference."""


class Load(Record):
    """A worker's first request, and the next after each reset."""

    kind: Literal["load"] = "load"
    problem: Problem
    candidate: Source | None
    target: str
    strict: bool
    init: ModelInit
    tf32: bool = False
    compiled: bool = False
    build_only: bool = False
    variant: int = 0
    """Which of the mutants in its build is to run."""
    view: View = View()


class DryRun(Record):
    """The only request to a worker that calls the candidate on tensors without data."""

    load: Load
    languages: tuple[str, ...]
    architecture: str
    multiprocessors: int


class Share(Record):
    """Blocks of memory, whose descriptors come alongside. Not answered."""

    kind: Literal["share"] = "share"
    sizes: tuple[int, ...]


class ShareGate(Record):
    """Its descriptor comes alongside. Not answered."""

    kind: Literal["share_gate"] = "share_gate"
    size: int


class Construct(Record):
    kind: Literal["construct"] = "construct"
    init: ModelInit


class Attach(Record):
    """The blocks shared since the last time are the arena from now on."""

    kind: Literal["attach"] = "attach"
    plan: ArenaPlan
    tree_spec: str
    backward: bool


class Call(Record):
    kind: Literal["call"] = "call"
    count: int = 1
    tree_specs: dict[int, str] = {}
    """For the calls whose non-tensor arguments differ from the usual ones."""
    seeds: tuple[int, ...] = ()
    shifts: tuple[int, ...] = ()
    """Where the first call's inputs lie in each block."""
    mode: CallMode = "plain"
    timer: TimerSpec | None = None
    """The worker then times itself, and returns its last call's results."""
    ticket: int = 0
    rehearses: bool = False
    """A gated call first warms the host up, on the inputs that are still there."""
    measures_memory: bool = False
    """A gated call also reports its peak memory."""


class Finish(Record):
    """It is to wait for the device."""

    kind: Literal["finish"] = "finish"


class Calibrate(Record):
    kind: Calibration
    count: int
    ticket: int = 0


class FreeMemory(Record):
    """The referee has unmapped its outputs, and will attach an arena before the next call."""

    kind: Literal["free_memory"] = "free_memory"


class Reset(Record):
    """Other code will be loaded. A candidate's worker only gets this in an audit."""

    kind: Literal["reset"] = "reset"


class ResetDone(Record):
    kind: Literal["reset_done"] = "reset_done"
    dirty: bool
    """The code that it ran has changed torch's settings or functions."""
    reserved_bytes: int = 0
    """Of a GPU's memory, which it could not give back."""


class Constant(Record):
    """A tensor whose elements are all the same once the model has been constructed."""

    number: int
    name: _Label
    kind: Literal["parameter", "buffer", "attribute"]
    shape: _Shape
    value: Annotated[float, Field(allow_inf_nan=False)]


class Weight(Record):
    """Enough of a tensor to tell whether another has the same values."""

    name: _Label
    shape: _Shape
    is_loadable: bool
    total: float
    norm: float
    ends: Annotated[tuple[float, ...], Field(min_length=8, max_length=8)]


class Constructed(Record):
    kind: Literal["constructed"] = "constructed"
    has_dropout: bool
    constants: Annotated[tuple[Constant, ...], Field(max_length=MAX_CONSTANTS)]
    weights: Annotated[tuple[Weight, ...], Field(max_length=MAX_CONSTANTS)] = ()
    weight_bytes: int = 0


class Activity(Record):
    name: _Label
    own: bool
    time_ns: _Nanoseconds
    launches: Launches | None = None


class KernelTrace(Record):
    activities: Annotated[tuple[Activity, ...], Field(max_length=MAX_ACTIVITIES)] = ()
    out_of_reach: bool = False
    """Own code has run, or may have, that was not disabled or cannot be."""
    only_wraps: bool = False
    error: _Label = ""
    """Why kernels cannot be observed."""


class ChangedBuffer(Record):
    name: _Label
    sample: Annotated[tuple[float | None, ...], Field(max_length=64)]
    """Its first elements, with None for those that are not finite."""


class Returned(Record):
    kind: Literal["returned"] = "returned"
    calls: tuple[tuple[OutputLocation, ...], ...]
    mappings: Mappings
    skipped_dropout: bool = False
    overruns: tuple[_Label, ...] = ()
    """The writes into red zones."""
    kernels: KernelTrace = KernelTrace()
    changed_buffers: tuple[ChangedBuffer, ...] = ()
    ignored_label: int | None = None
    selects: bool = False
    has_free_order: bool = False
    may_use_tf32: bool = False
    draws_random: bool = False
    peak_bytes: int = 0
    """Of torch's tensors, beyond what it held before the call."""
    work: Work | None = None
    samples_ns: tuple[_Nanoseconds, ...] = ()


class Done(Record):
    kind: Literal["done"] = "done"
    samples_ns: tuple[_Nanoseconds, ...] = ()


class LanguageFailure(Record):
    """An error that a language's installation may have caused. A trusted trial has to confirm it."""

    languages: Annotated[tuple[_Label, ...], Field(max_length=4)]
    causes: Annotated[tuple[_Label, ...], Field(max_length=8)]


class Failed(Record):
    kind: Literal["failed"] = "failed"
    status: Literal[
        "compile_error", "runtime_error", "memory_fault", "out_of_memory", "timeout", "rule_violation"
    ]
    reason: _Label
    detail: Annotated[str, Field(max_length=MAX_DETAIL)] = ""
    wanted_gpu: bool = False
    language_failure: LanguageFailure | None = None
    fatal: bool = False
    """The worker cannot go on."""


class BuildReply(Record):
    """The coordinator's answer to a `BuildRequest`. The libraries come alongside as descriptors."""

    report: BuildReport
    libraries: tuple[str, ...] = ()


class StandaloneRequest(Record):
    """For a process that a tool starts, and that calls the candidate without a referee."""

    problem: Problem
    candidates_problem: Problem
    candidate: Source
    target: str
    workload: str
    init: ModelInit
    input_seed: int
    builds: tuple[tuple[BuildRequest, BuildReply], ...]
    view: View


Request = Load | Share | ShareGate | Construct | Attach | Call | Finish | Calibrate | FreeMemory | Reset
Reply = Constructed | Returned | Done | ResetDone | Failed
REQUEST: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="kind")])
REPLY: TypeAdapter[Reply] = TypeAdapter(Annotated[Reply, Field(discriminator="kind")])
BuildMessage = JitNotice | StepRequest | BuildRequest
BUILD_MESSAGE: TypeAdapter[BuildMessage] = TypeAdapter(BuildMessage)
BUILD_REPLY = TypeAdapter(BuildReply)
