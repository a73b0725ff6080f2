"""A definition, its workloads and its settings, as the files state them."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, StrictBool, StrictFloat, StrictInt, model_validator
from typing_extensions import Self

from assay.formats.documents import Document
from assay.formats.flashinfer_trace import expressions

ITEM_BYTES = {
    **dict.fromkeys(("float64", "int64"), 8),
    **dict.fromkeys(("float32", "int32"), 4),
    **dict.fromkeys(("float16", "bfloat16", "int16"), 2),
    **dict.fromkeys(("float8_e4m3fn", "float8_e5m2", "float4_e2m1", "float4_e2m1fn_x2", "int8", "bool"), 1),
}

Name = Annotated[str, Field(min_length=1, max_length=300)]
Count = Annotated[int, Field(ge=0, lt=1 << 62)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Dialect = Literal["sol-execbench", "flashinfer-bench"]


def _known_type(name: str) -> str:
    if name not in ITEM_BYTES:
        raise ValueError(f"{name!r} is none of {', '.join(ITEM_BYTES)}")
    return name


class Axis(Document):
    type: Literal["const", "var", "expr"]
    value: Count | None = None
    expression: str | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        needed = {"const": "value", "expr": "expression"}.get(self.type)
        if needed and getattr(self, needed) is None:
            raise ValueError(f"an axis of type {self.type} needs the field {needed}")
        return self


class TensorSpec(Document):
    shape: Annotated[list[str], Field(max_length=32)] | None
    """None for a Python scalar."""
    dtype: Annotated[str, AfterValidator(_known_type)]
    description: str | None = None

    def size(self, axes: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(axes[part] if part in axes else int(part) for part in self.shape or ())

    def nbytes(self, axes: Mapping[str, int]) -> int:
        return math.prod(self.size(axes)) * ITEM_BYTES[self.dtype] // (2 if "float4" in self.dtype else 1)


class KernelDefinition(Document):
    name: Name
    op_type: Name | None = None
    axes: dict[Name, Axis]
    inputs: dict[Name, TensorSpec]
    outputs: Annotated[dict[Name, TensorSpec], Field(min_length=1)]
    reference: Annotated[str, Field(min_length=1)]
    custom_inputs_entrypoint: Name | None = None
    constraints: list[str] = []

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        for name in self.inputs.keys() & self.outputs.keys():
            raise ValueError(f"outputs.{name}: it is an input too")
        for name in self.inputs.keys() & self.axes.keys():
            raise ValueError(f"inputs.{name}: it has the name of an axis")
        for group, specs in (("inputs", self.inputs), ("outputs", self.outputs)):
            for name, part in ((name, part) for name, spec in specs.items() for part in spec.shape or ()):
                if part not in self.axes and not (part.isascii() and part.isdigit() and len(part) < 19):
                    raise ValueError(f"{group}.{name}.shape: {part!r} is neither an axis nor a number")
        return self

    @property
    def is_sampler(self) -> bool:
        return self.op_type == "sampling"

    @property
    def is_indexer(self) -> bool:
        """FlashInfer-Bench chooses its evaluator by this name."""
        return self.name.startswith("dsa_topk_indexer")

    def variable_axes(self) -> list[str]:
        return [name for name, axis in self.axes.items() if axis.type == "var"]

    def resolve(self, given: Mapping[str, int]) -> dict[str, int]:
        """Raises ValueError, with the field and the cause."""
        axes = {name: axis.value or 0 for name, axis in self.axes.items() if axis.type == "const"}
        axes.update(given)
        for name, axis in self.axes.items():
            try:
                if axis.type == "expr":
                    axes[name] = expressions.evaluate(axis.expression or "", axes)
            except ValueError as error:
                raise ValueError(f"axes.{name}.expression: {error}") from None
        return axes


class Input(Document):
    type: Literal["random", "scalar", "safetensors", "custom"]
    value: StrictBool | StrictInt | StrictFloat | None = None
    path: Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")] | None = None
    tensor_key: str | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        for needed in {"scalar": ["value"], "safetensors": ["path", "tensor_key"]}.get(self.type, []):
            if getattr(self, needed) is None:
                raise ValueError(f"an input of type {self.type} needs the field {needed}")
        return self


class WorkloadTolerance(Document):
    max_atol: NonNegative = 0.01
    max_rtol: NonNegative = 0.01
    required_matched_ratio: Annotated[float, Field(ge=0, le=1)] = 0.99
    max_error_cap: NonNegative | None = None
    allow_negative_inf: bool = False


class WorkloadSpec(Document):
    uuid: Name
    axes: dict[Name, Count]
    inputs: dict[Name, Input]
    tolerance: WorkloadTolerance | None = None


class Config(Document):
    model_config = Document.model_config | {"extra": "forbid"}

    warmup_runs: Annotated[int, Field(ge=0, le=100_000)] = 10
    iterations: Annotated[int, Field(ge=1, le=100_000)] = 50
    lock_clocks: bool = False
    benchmark_reference: bool = True
    seed: Count = 200


class StoredFile(Document):
    path: str
    sha256: str


class WorkloadDetails(Document):
    spec: WorkloadSpec
    as_written: dict[str, Any]
    """Traces repeat it."""
    files: dict[str, StoredFile] = {}
    """By input."""


class ProblemDetails(Document):
    dialect: Dialect
    definition: KernelDefinition
    config: Config
    passes_outputs: bool
    """One of the solutions takes its outputs as arguments."""
