"""Finds the finest type whose tolerance a candidate's outputs meet."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import get_args

import torch

from assay.checks.tolerance import RELATIVE, Tolerance
from assay.verdict import Accuracy, Arithmetic

_ORDER: tuple[Arithmetic, ...] = get_args(Arithmetic)
_OF_TYPE: dict[torch.dtype, Arithmetic] = {
    torch.float64: "fp64",
    torch.float32: "fp32",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
}


@dataclass
class AccuracyMeter:
    uses_fp16: bool = False
    """TF32 has the digits of float16, so only other signs tell the two apart."""
    _worst: tuple[int, float] | None = None

    def measure(
        self, dtype: torch.dtype, usual: Tolerance, worst_share: Callable[[Tolerance], float]
    ) -> None:
        """An output is no finer than its own type."""
        rank, share = _ORDER.index(_OF_TYPE.get(dtype.to_real(), "fp8")), torch.inf
        while rank < len(_ORDER):
            if (
                share := worst_share(replace(usual, relative=RELATIVE[_ORDER[rank]], elementwise=False))
            ) <= 1:
                break
            rank += 2 if _ORDER[rank] == "tf32" else 1
        self._worst = max(self._worst or (0, 0.0), (rank, share))

    @property
    def result(self) -> Accuracy | None:
        if self._worst is None or self._worst[0] == len(_ORDER):
            return None
        precision = _ORDER[self._worst[0]]
        return Accuracy(
            precision="fp16" if precision == "tf32" and self.uses_fp16 else precision,
            error_share=float(f"{self._worst[1]:.3g}"),
        )
