"""What a format gives to the processes that run its code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import torch

from assay.problem import Precision, Source, Workload

DTYPES: dict[Precision, torch.dtype] = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


class MissingEntryPoint(Exception):
    """The candidate runs, but lacks what its format asks for."""


@dataclass(frozen=True)
class HomeRules:
    """How the format's own benchmark judges."""

    tolerance: float
    """Both `atol` and `rtol` of `torch.allclose(reference, candidate)`."""
    seed: int
    trial_seeds: Sequence[int]
    warm_up_calls: int
    timed_calls: int


class Program(Protocol):
    def home_rules(self) -> HomeRules: ...

    def draw_inputs(self, workload: Workload) -> Sequence[object]:
        """The arguments of one call, from the global random generators."""

    def sizes(self, workload: Workload) -> dict[str, int | tuple[int, ...]]:
        """The constants that shape the inputs and leave the model alone."""

    def takes_dropout_rate(self) -> bool:
        """Whether `construct` has an argument to set to zero."""

    def load_candidate(self, source: Source) -> None:
        """Run the candidate's file. From then on `construct` builds it instead of the reference."""

    def construct(self, seed: int, *, dropout: bool) -> torch.nn.Module:
        """On the CPU, in the precision that the file gives it."""
