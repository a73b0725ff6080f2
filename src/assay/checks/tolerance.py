"""How far a right answer may be from the exact result."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch

from assay.checks.probes import Probe
from assay.verdict import Arithmetic

NOISE_FACTOR = 8
"""A candidate may err this many times as much as the reference does."""

RELATIVE: dict[Arithmetic, float] = {
    "fp64": 1e-10,
    "fp32": 1e-4,
    "tf32": 2.0**-8,
    "fp16": 2.0**-8,
    "bf16": 2.0**-5,
    "fp8": 2.0**-2,
}
HALF_TYPES: dict[Arithmetic, torch.dtype] = {"fp16": torch.float16, "bf16": torch.bfloat16}

_RELATIVE = {
    torch.float64: RELATIVE["fp64"],
    torch.float32: RELATIVE["fp32"],
    **{dtype: RELATIVE[name] for name, dtype in HALF_TYPES.items()},
}


@dataclass(frozen=True)
class Tolerance:
    """`relative * max(|truth|, row RMS) + absolute`, before the reference's own error is added."""

    relative: float
    absolute: float
    elementwise: bool = False
    """Set by `--rtol` with `--atol`: the row's RMS and the reference's error are then not used."""
    rounding: float = 0.0
    """The share of the reference's error that only comes from storing it in a narrow type."""
    noise_factor: float = NOISE_FACTOR
    noise_limit: float = 1e-3
    """A probe is inconclusive if the reference's own error exceeds this share of the row's RMS."""


@dataclass(frozen=True)
class Tolerances:
    """The rule for one workload."""

    input_types: Sequence[torch.dtype]
    allowed: Collection[Arithmetic] = ()
    """By the user, or by the tolerance that the problem states."""
    rtol: float | None = None
    atol: float | None = None

    @property
    def input_rounding(self) -> float:
        return max((torch.finfo(dtype).eps for dtype in self._wide_inputs()), default=0.0)

    @property
    def perturbation(self) -> float:
        """The relative change to inputs that is of rounding size, yet alters every later rounding."""
        return 2 * self.input_rounding

    def of(self, dtype: torch.dtype, probe: Probe) -> Tolerance:
        dtype = dtype.to_real()
        if not dtype.is_floating_point:
            return Tolerance(0.0, 0.0)
        if self.rtol is not None and self.atol is not None:
            return Tolerance(self.rtol, self.atol, elementwise=True)
        info = torch.finfo(dtype)
        natural = max(_RELATIVE.get(kind, torch.finfo(kind).eps) for kind in (dtype, *self._wide_inputs()))
        # Tensor cores sum float8 products with about 14 bits.
        has_float8 = any(kind.is_floating_point and kind.itemsize == 1 for kind in self.input_types)
        natural = max(natural, RELATIVE["tf32"] * has_float8, *(RELATIVE[name] for name in self.allowed))
        # Flushing denormals to zero is usual in float32. In float16 it could zero a whole softmax.
        smallest = info.tiny if info.tiny < 1e-30 else info.tiny * info.eps
        return Tolerance(
            relative=max(natural if self.rtol is None else self.rtol, probe.least_tolerance),
            absolute=smallest + (self.atol or 0.0),
            rounding=info.eps / 2 if dtype.itemsize < 4 else 0.0,
            noise_limit=max(1e-3, 2 * natural),
        )

    def _wide_inputs(self) -> list[torch.dtype]:
        """The input dtypes that limit precision. 8-bit inputs are exact, and are summed in a wider type."""
        return [dtype.to_real() for dtype in self.input_types if dtype.to_real() in _RELATIVE]
