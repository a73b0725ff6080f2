"""What the referee asks of a worker, and what a worker may reply. Replies are untrusted."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from assay.judging.protocol.orders import Load, ModelInit
from assay.memory.records import ArenaPlan, Mappings, OutputLocation
from assay.problem import Record
from assay.timing.spec import TimerSpec

MAX_REPLY_BYTES = 4 << 20
MAX_REASON = 600
MAX_DETAIL = 16_000

_Label = Annotated[str, Field(max_length=MAX_REASON)]
_Nanoseconds = Annotated[float, Field(gt=0, lt=1e15)]


class Share(Record):
    """Blocks of memory, whose descriptors come alongside. Not answered."""

    kind: Literal["share"] = "share"
    sizes: tuple[int, ...]


class Construct(Record):
    kind: Literal["construct"] = "construct"
    recipe: ModelInit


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
    """For the calls whose plain arguments differ from the usual ones."""
    seeds: tuple[int, ...] = ()
    manner: Literal["plain", "guarded", "profiled", "empty"] = "plain"
    clocking: TimerSpec | None = None
    """The worker then times itself, and returns its last call's results."""


class Calibrate(Record):
    kind: Literal["kernels", "long_kernel"]
    count: int


class Rest(Record):
    """Other code will be loaded. A candidate under a verdict never hears this."""

    kind: Literal["rest"] = "rest"


class Rested(Record):
    kind: Literal["rested"] = "rested"
    marked: bool


class Constructed(Record):
    kind: Literal["constructed"] = "constructed"
    has_dropout: bool
    constants: tuple[_Label, ...]


class Activity(Record):
    name: _Label
    own: bool
    time_ns: _Nanoseconds


class Returned(Record):
    kind: Literal["returned"] = "returned"
    calls: tuple[tuple[OutputLocation, ...], ...]
    mappings: Mappings
    skipped_dropout: bool = False
    breaches: tuple[_Label, ...] = ()
    activities: tuple[Activity, ...] = ()
    samples_ns: tuple[_Nanoseconds, ...] = ()


class Done(Record):
    kind: Literal["done"] = "done"
    samples_ns: tuple[_Nanoseconds, ...] = ()


class Failed(Record):
    kind: Literal["failed"] = "failed"
    status: Literal[
        "compile_error", "runtime_error", "memory_fault", "out_of_memory", "timeout", "rule_violation"
    ]
    reason: _Label
    detail: Annotated[str, Field(max_length=MAX_DETAIL)] = ""
    wanted_gpu: bool = False
    fatal: bool = False
    """The worker cannot go on."""


Request = Load | Share | Construct | Attach | Call | Calibrate | Rest
Reply = Constructed | Returned | Done | Rested | Failed
REQUEST: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="kind")])
REPLY: TypeAdapter[Reply] = TypeAdapter(Annotated[Reply, Field(discriminator="kind")])
