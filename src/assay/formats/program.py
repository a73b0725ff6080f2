"""What a format gives to the processes that run its code."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from assay.checks.drawing.ranges import Range
from assay.formats.upstream import UpstreamRules
from assay.problem import Precision, Problem, Source, Workload

DTYPES: dict[Precision, torch.dtype] = {
    "as-written": torch.float32,  # for a problem that must be given a type
    "fp32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
}

Size = int | tuple[int, ...]


class MissingEntryPoint(Exception):
    """The candidate runs, but lacks what its format asks for."""


class BadOutput(Exception):
    """A result that cannot be compared."""

    def __init__(self, reason: str, *, deceptive: bool = False) -> None:
        super().__init__(reason)
        self.deceptive = deceptive


@dataclass(frozen=True)
class LoadContext:
    target: str
    strict: bool
    build_only: bool = False

    @property
    def on_cpu(self) -> bool:
        return self.target == "cpu"


class Program(ABC):
    cast: torch.dtype | None = None
    """For float inputs and weights. None leaves each as the problem makes it."""
    is_cast_upstream = False

    def __init__(self, problem: Problem, load_context: LoadContext) -> None:
        self.problem = problem
        self.load_context = load_context

    @abstractmethod
    def upstream_rules(self) -> UpstreamRules: ...

    @abstractmethod
    def draw_inputs(self, workload: Workload, seed: int) -> Sequence[object]:
        """The arguments of one call. The global random generators have been given the seed."""

    @abstractmethod
    def load_candidate(self, source: Source) -> None:
        """Run the candidate's files. From then on `construct` builds it instead of the reference."""

    @abstractmethod
    def construct(self, seed: int, *, dropout: bool) -> torch.nn.Module:
        """In the precision that the file gives it."""

    def construct_reference(self, seed: int, *, dropout: bool) -> torch.nn.Module | None:
        """For its weights, where a candidate has been loaded that may take them."""
        return None

    def model_constants(self, workload: Workload) -> dict[str, str]:
        """Where the workload needs another model than the first workload does, what `select_model` takes."""
        return {}

    def select_model(self, constants: Mapping[str, str]) -> None:  # noqa: B027 - most have one model
        """Comes before `construct`."""

    def entry_point(self, model: torch.nn.Module) -> Callable[..., object]:
        """Calling a module takes some microseconds, which a function's caller does not pay."""
        return model.function if isinstance(model, FunctionModule) else model

    def ranges(self, workload: Workload) -> Mapping[int, Range]:
        """The declared ranges, by the positions of the arguments."""
        return {}

    def workloads(self) -> Sequence[Workload]:
        return self.problem.workloads

    def prepare(self, workload: Workload) -> None:  # noqa: B027 - most formats have nothing to do
        """Comes before a workload's first draw."""

    def inputs_among(self, arguments: Sequence[Any]) -> Sequence[object]:
        """Of what `draw_inputs` gave, those that the problem's author would call inputs."""
        return arguments

    def input_bytes(self, workload: Workload) -> int:
        """Zero where only a draw would tell."""
        return 0

    def sizes(self, workload: Workload) -> dict[str, Size]:
        """The constants that shape the inputs and leave the model alone."""
        return {}

    def variable_sizes(self) -> Sequence[str]:
        """Those on whose published values a candidate may not rely."""
        return ()

    def output_shapes(self, workload: Workload) -> Mapping[str, tuple[int, ...]]:
        """As far as the problem declares them."""
        return {}

    def flops(self, workload: Workload) -> float | None:
        """Of one call, if the problem states it."""
        return None

    def takes_dropout_rate(self) -> bool:
        """Whether `construct` has an argument to set to zero."""
        return False


class FunctionModule(torch.nn.Module):
    """For the formats whose kernels are functions."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *arguments: Any) -> object:
        return self.function(*arguments)
