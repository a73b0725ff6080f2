"""Runs of the reference, in the referee, on variations of the inputs that are being checked."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager

import torch

Outputs = Mapping[str, torch.Tensor]
Observer = AbstractContextManager[object]


class Reruns(ABC):
    """Each gives None if the reference cannot run in that way. Only one in torch can be observed."""

    @abstractmethod
    def in_float64(self) -> Outputs | None: ...

    @abstractmethod
    def perturbed(self, amount: float, attempt: int) -> Outputs | None: ...

    @abstractmethod
    def on_other_sample(self, attempt: int) -> Outputs | None: ...

    def observed(self, observer: Observer, *, wide: bool = True) -> Outputs | None:
        """With `wide`, in float64 if possible."""
        return None

    def under(self, observer: Observer) -> "Reruns":
        """With the observer entered for each run."""
        return self
