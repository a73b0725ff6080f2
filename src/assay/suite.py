"""Suites: extra test cases for a problem, which an audit saves or its author writes."""

from collections.abc import Callable, Mapping
from typing import Annotated, Literal, get_args

from pydantic import Field, model_validator
from typing_extensions import Self

from assay.problem import Record

MAX_CASES = 256

StrictProbe = Literal[
    "signed", "wide", "huge", "tiny", "near-one", "offset", "negative", "far-negative", "sparse", "ties",
    "edges", "huge-edges", "mixed-scales", "outliers",
]  # fmt: skip
FixedProbe = Literal["packed", "lowest", "highest", "ends", "repeats"]
"""Strict probes too, whose values cannot be scaled or shifted."""
FurtherProbe = Literal["uniform", "spread", "rising", "falling", "blank-rows"]

_Length = Annotated[int, Field(strict=True, gt=0, lt=1 << 40)]
_Number = Annotated[float, Field(allow_inf_nan=False, ge=-1e30, le=1e30)]
Sizes = dict[str, _Length | tuple[_Length, ...]]

AWKWARD: tuple[Callable[[int], int], ...] = (
    lambda size: size * 5 // 8 | 1,
    lambda size: (size + 1) | 1,
    lambda size: 1,
)
"""The other sizes that the strict rules try, to see whether a kernel relies on the given one."""


def changed(sizes: Mapping[str, int | tuple[int, ...]], change: Callable[[int], int]) -> Sizes:
    return {
        name: change(size) if isinstance(size, int) else tuple(map(change, size))
        for name, size in sizes.items()
    }


def unequal(sizes: Sizes) -> Sizes:
    """Makes all sizes above 1 distinct, since equal ones would hide a kernel that mixes them up."""
    taken: set[int] = set()

    def free(size: int) -> int:
        while size > 1 and size in taken:
            size += 2
        taken.add(size)
        return size

    return changed(sizes, free)


class SuiteCase(Record):
    """A distribution of inputs. It has no seed, so that a candidate cannot store the answers."""

    probe: Literal["stock", StrictProbe, FixedProbe, FurtherProbe] = "stock"
    scale: _Number = 1.0
    shift: _Number = 0.0
    rtol: Annotated[float, Field(ge=0, le=1)] | None = None
    """The least relative tolerance, in place of the probe's."""
    sizes: Sizes = {}
    parameters: bool = False
    """Whether parameters that start as constants are randomised."""
    guarded: bool = False
    calls: Annotated[int, Field(ge=1, le=64)] = 1

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.probe in ("stock", *get_args(FixedProbe)) and (self.scale, self.shift, self.rtol) != (
            1,
            0,
            None,
        ):
            raise ValueError(f"scale, shift and rtol need another probe than {self.probe}")
        return self

    def __str__(self) -> str:
        parts = [
            self.probe,
            *[f"times {self.scale:g}"] * (self.scale != 1),
            *[f"plus {self.shift:g}"] * (self.shift != 0),
            *(f"{name}={size}" for name, size in self.sizes.items()),
            *["moved parameters"] * self.parameters,
            *["guarded allocations"] * self.guarded,
            *([] if self.rtol is None else [f"rtol {self.rtol:g}" if self.rtol else "tight tolerance"]),
            *[f"{self.calls} calls"] * (self.calls > 1),
        ]
        return ", ".join(parts)


class Suite(Record):
    model_config = Record.model_config | {"validate_by_name": True, "serialize_by_alias": True}

    schema_version: Literal[1] = Field(default=1, alias="schema")
    cases: Annotated[tuple[SuiteCase, ...], Field(min_length=1, max_length=MAX_CASES)]
