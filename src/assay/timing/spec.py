"""How a worker is to time itself, as a record that needs no torch."""

from typing import Literal

from assay.problem import Record


class TimerSpec(Record):
    clock: Literal["events", "host", "activities"] = "events"
    """The last runs from the first start to the last end of a call's work on the GPU, by CUPTI."""
    flush_bytes: int | Literal["twice the L2"] = 0
    fill: float | None = None
    """For the outputs that are passed in, before each call."""
    with_grad: bool = False
    warm_up_calls: int = 0
    calls: int = 1
