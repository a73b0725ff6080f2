"""The referee's own runs of the reference, which say how large its rounding errors are."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

import torch

from assay import pytree
from assay.checks import randomness
from assay.checks.checker import Outputs
from assay.checks.inputs import InputSample
from assay.judging.protocol.worker import ModelInit
from assay.judging.referee.call_runner import CallRunner
from assay.judging.referee.context import EvalContext
from assay.judging.runtime import model


class RefereeModels:
    """Built from the seed when first needed: most right candidates never need them."""

    def __init__(self, context: EvalContext, init: ModelInit, *, backward: bool) -> None:
        self._context = context
        self.init = init
        self._backward = backward
        self._built: dict[bool, model.Instance] = {}
        self._float64_by_default = False
        self._float64_fails = False

    def in_float64(
        self, tree_spec: pytree.TreeSpec, tensors: list[torch.Tensor], seed: int | None
    ) -> Outputs | None:
        if seed is not None:
            return None  # it draws random numbers, which would be others in float64
        # Tensors that `forward` makes itself are float32 unless the default changes: that is the second try.
        for by_default in () if self._float64_fails else dict.fromkeys((self._float64_by_default, True)):
            self._float64_by_default = by_default
            with self._tolerating_failure() as failures:
                instance = self._instance(wide=True)
                with _default_dtype(torch.float64) if by_default else nullcontext():
                    return self._run(instance, tree_spec, list(map(_widen, tensors)), seed)
        if not self._float64_fails:
            self._float64_fails = True
            message = f"The reference does not run in float64 ({failures[0]}), so its result stands as true."
            self._context.findings.warn("no-float64", message)
        return None

    def without_tf32(
        self, tree_spec: pytree.TreeSpec, tensors: list[torch.Tensor], seed: int | None
    ) -> Outputs | None:
        """Without TF32, so that the result shows how sensitive the problem is, and not how coarse cuDNN."""
        with (
            self._tolerating_failure() as failures,
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            return self._run(self._instance(wide=False), tree_spec, tensors, seed)
        self._context.findings.warn(
            "no-reruns", f"The reference's own error could not be measured ({failures[0]})."
        )
        return None

    def release(self) -> None:
        self._built.clear()

    def _instance(self, *, wide: bool) -> model.Instance:
        if wide not in self._built:
            context = self._context
            instance = model.construct(context.program, self.init, context.target.device)
            if wide:
                instance.module.double()
            self._built[wide] = instance
        return self._built[wide]

    def _run(
        self,
        instance: model.Instance,
        tree_spec: pytree.TreeSpec,
        tensors: list[torch.Tensor],
        seed: int | None,
    ) -> Outputs:
        if seed is not None:
            randomness.seed_torch(seed)
        results = instance.call(pytree.unflatten(tree_spec, tensors), backward=self._backward)
        return {name: tensor.to(self._context.target.device) for name, tensor in results}

    @contextmanager
    def _tolerating_failure(self) -> Iterator[list[str]]:
        failures: list[str] = []
        self._context.sharing.checkpoint()
        try:
            yield failures
        except Exception as error:  # noqa: BLE001 - the problem's code may refuse in any way
            if isinstance(error, torch.OutOfMemoryError):
                self._context.sharing.retry_alone_if_contended()
            failures.append(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:120]}")
            self._context.target.release_cached_memory()


@dataclass(frozen=True)
class CallReruns:
    """For one call of the runner's current round."""

    models: RefereeModels
    runner: CallRunner
    call: int

    @property
    def sample(self) -> InputSample:
        return self.runner.samples[self.call]

    @property
    def seed(self) -> int | None:
        return self.runner.seeds[self.call] if self.runner.seeds else None

    def in_float64(self) -> Outputs | None:
        return self.models.in_float64(*self.runner.inputs(self.call), self.seed)

    def perturbed(self, amount: float, attempt: int) -> Outputs | None:
        tree_spec, tensors = self.runner.inputs(self.call)
        copies = [tensor.clone() for tensor in tensors]
        randomness.seed_torch(self.sample.seed ^ (attempt + 1))
        self.runner.source.perturb(copies, amount)
        return self.models.without_tf32(tree_spec, copies, self.seed)

    def on_other_sample(self, attempt: int) -> Outputs | None:
        tensors = [torch.empty_like(tensor) for tensor in self.runner.inputs(self.call)[1]]
        tree_spec = self.runner.source.fill(
            replace(self.sample, seed=self.sample.seed ^ (attempt + 1)), tensors
        )
        return self.models.without_tf32(tree_spec, tensors, self.seed)


def _widen(tensor: torch.Tensor) -> torch.Tensor:
    if tensor.is_complex():
        return tensor.to(torch.complex128, copy=True)
    wide = tensor.is_floating_point() and tensor.element_size() > 1
    return tensor.to(torch.float64 if wide else tensor.dtype, copy=True)


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
