"""The range that a problem declares for an input. Probes stay inside it."""

from dataclasses import dataclass

import torch

from assay.checks.chunks import split
from assay.checks.comparison import workable
from assay.memory.placement import distinct


@dataclass(frozen=True)
class Range:
    low: float | None
    high: float | None
    """Both belong to it. None leaves that side open."""
    field: str
    """Where it is declared."""

    def holds(self, tensor: torch.Tensor) -> bool:
        """An end counts as the tensor's type rounds it."""
        return all(bool((self._clamped(part) == part).all()) for part in map(workable, split(tensor)))

    def confine(self, tensor: torch.Tensor) -> None:
        """Floats are mirrored at its ends first, so that they do not all become equal."""
        for part in split(distinct(tensor)):
            values = workable(part)
            for end, sign in ((self.low, 1), (self.high, -1)) if part.is_floating_point() else ():
                if end is not None and abs(end) != torch.inf:
                    values = torch.where(sign * (values - end) < 0, 2 * end - values, values)
            part.copy_(self._clamped(values))

    def _clamped(self, values: torch.Tensor) -> torch.Tensor:
        if values.is_floating_point():
            limits: torch.finfo | torch.iinfo = torch.finfo(values.dtype)
            ends = [
                end if end is None or abs(end) == torch.inf else _within(end, limits)
                for end in (self.low, self.high)
            ]
        else:
            values = values.to(torch.uint8) if values.dtype is torch.bool else values
            limits = torch.iinfo(values.dtype)
            ends = [end if end is None else int(_within(end, limits)) for end in (self.low, self.high)]
        return values if ends == [None, None] else values.clamp(ends[0], ends[1])


def _within(end: float, limits: torch.finfo | torch.iinfo) -> float:
    return min(max(end, limits.min), limits.max)
