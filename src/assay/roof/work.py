"""The work in one call of a reference, as a record that needs no torch."""

from typing import Annotated, Literal

from pydantic import Field

from assay.problem import Record
from assay.verdict import Arithmetic

MOST_UNCOUNTED = 16

_Amount = Annotated[float, Field(ge=0, lt=1e30)]
_Name = Annotated[str, Field(max_length=100)]


class Work(Record):
    bytes: _Amount = 0
    """What it reads of its inputs and weights, and what it writes, each once."""
    certain_bytes: _Amount = 0
    """Of these, what any kernel must move. Weights can be folded, and masks and indices skip data."""
    matrix_flops: _Amount = 0
    """In products and convolutions, which tensor cores can take."""
    other_flops: _Amount = 0
    arithmetic: Arithmetic = "fp32"
    """The coarsest type that holds the operands of its products."""
    shape: Literal["copy", "product", "other"] = "other"
    """Whether it only moves data, or is only one product of its inputs."""
    uncounted: Annotated[tuple[_Name, ...], Field(max_length=MOST_UNCOUNTED)] = ()
    """Operators whose operations are not known, and so are missing here."""

    @property
    def flops(self) -> float:
        return self.matrix_flops + self.other_flops

    def with_stated(self, flops: float | None) -> "Work":
        """With the problem's own count of operations, if it has one."""
        if not flops:
            return self
        matrix = flops if self.matrix_flops or self.uncounted else 0
        return self.model_copy(
            update={"matrix_flops": matrix, "other_flops": flops - matrix, "uncounted": ()}
        )
