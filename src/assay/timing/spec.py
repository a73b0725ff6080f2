"""How a worker is to time itself, as records that need no torch."""

from typing import Literal

from assay.problem import Record

Calibration = Literal["kernels", "gated", "long_kernel"]
"""Tiny kernels with a wait after each, the same behind the gate without waits, or one that fills the GPU."""


class TimerSpec(Record):
    clock: Literal["events", "host", "activities"] = "events"
    """With "activities", CUPTI times from the start of a call's first kernel to the end of its last."""
    flush_bytes: int | Literal["twice the L2"] = 0
    fill: float | None = None
    """Written to the output buffers before each call."""
    with_grad: bool = False
    warm_up_calls: int = 0
    calls: int = 1
