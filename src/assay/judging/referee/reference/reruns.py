"""The referee's own runs of the reference, which say how large its rounding errors are."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import torch

from assay import pytree
from assay.checks import randomness
from assay.checks.drawing.inputs import InputSample
from assay.checks.probes import DEFAULT_INPUTS
from assay.checks.reruns import Observer, Outputs, Reruns
from assay.judging.protocol.worker import ModelInit
from assay.judging.referee.call_runner import CallRunner, with_inputs
from assay.judging.referee.context import EvalContext
from assay.judging.runtime import model
from assay.memory.placement import copies

_MODELS = 3  # beside the one in float64: each worker's, and the referee's


@dataclass(frozen=True)
class _Arguments:
    tree_spec: pytree.TreeSpec
    tensors: list[torch.Tensor]
    updated: Collection[int]
    seed: int | None
    observers: tuple[Observer, ...]


class RefereeModels:
    """Built from the seed when first needed: most right candidates never need them."""

    def __init__(self, context: EvalContext, init: ModelInit, *, backward: bool) -> None:
        self._context = context
        self.init = init
        self._backward = backward
        self._built: dict[bool, model.Instance] = {}
        self._float64_by_default = False
        self._float64_fails = False

    def in_float64(self, arguments: _Arguments) -> Outputs | None:
        if arguments.seed is not None:
            return None  # it draws random numbers, which would be others in float64
        # Tensors that `forward` makes itself are float32 unless the default changes: that is the second try.
        for by_default in () if self._float64_fails else dict.fromkeys((self._float64_by_default, True)):
            self._float64_by_default = by_default
            with self._tolerating_failure() as failures:
                instance = self._instance(wide=True)
                with _default_dtype(torch.float64) if by_default else nullcontext():
                    return self._run(
                        instance, replace(arguments, tensors=copies(arguments.tensors, _widened))
                    )
        if not self._float64_fails:
            self._float64_fails = True
            message = f"The reference does not run in float64 ({failures[0]}), so its result stands as true."
            self._context.findings.warn("no-float64", message)
        return None

    def without_tf32(self, arguments: _Arguments) -> Outputs | None:
        """Without TF32, so that the result shows how sensitive the problem is, and not how coarse cuDNN."""
        with (
            self._tolerating_failure() as failures,
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            return self._run(self._instance(wide=False), arguments)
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
            if wide and not _fits_in_float64(instance.module, context.target.memory_bytes()[1]):
                self._built[False] = instance
                raise MemoryError("its weights would not fit")
            if wide:
                instance.module.double()
            self._built[wide] = instance
        return self._built[wide]

    def _run(self, instance: model.Instance, arguments: _Arguments) -> Outputs:
        """It may change the arguments."""
        if arguments.seed is not None:
            randomness.seed_torch(arguments.seed)
        values = pytree.unflatten(arguments.tree_spec, arguments.tensors)
        with ExitStack() as stack:
            for observer in arguments.observers:
                stack.enter_context(observer)
            results = instance.call(values, backward=self._backward)
        outputs = {name: tensor.to(self._context.target.device) for name, tensor in results}
        return with_inputs(outputs, arguments.tensors, arguments.updated)

    @contextmanager
    def _tolerating_failure(self) -> Iterator[list[str]]:
        failures: list[str] = []
        self._context.sharing.checkpoint()
        try:
            yield failures
        except Exception as error:  # noqa: BLE001 - the problem's code may refuse in any way
            if isinstance(error, torch.OutOfMemoryError):
                self._context.sharing.retry_if_contended(self._context.sharing.retry_for_memory())
            failures.append(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:120]}")
            self._context.target.release_cached_memory()


@dataclass(frozen=True)
class CallReruns(Reruns):
    """For one call of the runner's current round."""

    models: RefereeModels
    runner: CallRunner
    call: int
    observers: tuple[Observer, ...] = ()

    @property
    def sample(self) -> InputSample:
        return self.runner.samples[self.call]

    def in_float64(self) -> Outputs | None:
        return self.models.in_float64(self._arguments())

    def perturbed(self, amount: float, attempt: int) -> Outputs | None:
        return self.models.without_tf32(self._perturbed(amount, self.sample.seed ^ (attempt + 1)))

    def drawn_again(self, amount: float, seed: int) -> Outputs | None:
        """With other random numbers. The perturbation lets a value at a threshold fall on either side."""
        return self.models.without_tf32(replace(self._perturbed(amount, seed ^ 1), seed=seed))

    def on_default_inputs(self, observer: Observer) -> tuple[list[Any], Outputs | None]:
        """Also returns the arguments, which are the same for each observer."""
        arguments = self.under(observer)._arguments(copied=True)
        tree_spec = self.runner.source.fill(InputSample(DEFAULT_INPUTS, self.sample.seed), arguments.tensors)
        outputs = self.models.without_tf32(
            replace(arguments, tree_spec=tree_spec, tensors=copies(arguments.tensors))
        )
        return pytree.unflatten(tree_spec, arguments.tensors), outputs

    def on_other_sample(self, attempt: int) -> Outputs | None:
        arguments = self._arguments(copied=True)
        other = replace(self.sample, seed=self.sample.seed ^ (attempt + 1))
        return self.models.without_tf32(
            replace(arguments, tree_spec=self.runner.source.fill(other, arguments.tensors))
        )

    def observed(self, observer: Observer, *, wide: bool = True) -> Outputs | None:
        reruns = self.under(observer)
        return (wide and reruns.in_float64()) or self.models.without_tf32(reruns._arguments(copied=True))

    def under(self, observer: Observer) -> "CallReruns":
        return replace(self, observers=(*self.observers, observer))

    def _perturbed(self, amount: float, seed: int) -> _Arguments:
        arguments = self._arguments(copied=True)
        randomness.seed_torch(seed)
        self.runner.source.perturb(arguments.tensors, amount)
        return arguments

    def _arguments(self, *, copied: bool = False) -> _Arguments:
        runner = self.runner
        (tree_spec, tensors), seed = (
            runner.inputs(self.call),
            runner.seeds[self.call] if runner.seeds else None,
        )
        return _Arguments(
            tree_spec, copies(tensors) if copied else tensors, runner.updated, seed, self.observers
        )


def _fits_in_float64(module: torch.nn.Module, memory_bytes: int) -> bool:
    """Trying would leave the workers without memory."""
    tensors = [*module.parameters(), *module.buffers()]
    wide_bytes = sum(each.numel() * _widened(each.dtype).itemsize for each in tensors)
    return wide_bytes + _MODELS * sum(each.nbytes for each in tensors) <= memory_bytes


def _widened(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point and dtype.itemsize > 1 else dtype


@contextmanager
def _default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
