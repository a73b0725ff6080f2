"""Runs of the reference, in the referee, on variations of the inputs that are being checked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import torch

Outputs = Mapping[str, torch.Tensor]
Observer = AbstractContextManager[object]


class Reruns(ABC):
    """Each gives None if the reference cannot run in that way. Only one in torch can be observed."""

    @abstractmethod
    def in_float64(self) -> Outputs | None: ...

    @abstractmethod
    def perturbed(self, amount: float, attempt: int) -> Outputs | None:
        """Without cuDNN's TF32."""

    @abstractmethod
    def on_other_sample(self, attempt: int) -> Outputs | None: ...

    def observed(self, observer: Observer, *, wide: bool = True) -> Outputs | None:
        """With `wide`, in float64 if possible."""
        return None

    def under(self, observer: Observer) -> "Reruns":
        """With the observer entered for each run."""
        return self


@dataclass(frozen=True)
class MappedReruns(Reruns):
    whole: Reruns
    change: Callable[[Outputs], Outputs | None]
    keeps_sample: bool = False
    """The change only makes sense for these inputs."""

    def in_float64(self) -> Outputs | None:
        return self._of(self.whole.in_float64())

    def perturbed(self, amount: float, attempt: int) -> Outputs | None:
        return self._of(self.whole.perturbed(amount, attempt))

    def on_other_sample(self, attempt: int) -> Outputs | None:
        return None if self.keeps_sample else self.whole.on_other_sample(attempt)

    def observed(self, observer: Observer, *, wide: bool = True) -> Outputs | None:
        return self._of(self.whole.observed(observer, wide=wide))

    def under(self, observer: Observer) -> Reruns:
        return replace(self, whole=self.whole.under(observer))

    def _of(self, outputs: Outputs | None) -> Outputs | None:
        return outputs and self.change(outputs)


def shaped_like(expected: Outputs, outputs: Outputs) -> Outputs | None:
    """Just those outputs. A run is of no use if other values have changed a shape."""
    fits = all(name in outputs and outputs[name].shape == each.shape for name, each in expected.items())
    return {name: outputs[name] for name in expected} if fits else None
