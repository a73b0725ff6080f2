"""The referee's own runs of the reference, which say how large its rounding errors are."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace

import torch

from assay import pytree
from assay.checks import randomness
from assay.checks.checker import Outputs
from assay.checks.drawing.inputs import InputSample
from assay.judging.protocol.worker import ModelInit
from assay.judging.referee.call_runner import CallRunner, with_inputs
from assay.judging.referee.context import EvalContext
from assay.judging.runtime import model
from assay.memory.placement import copies


@dataclass(frozen=True)
class _Arguments:
    tree_spec: pytree.TreeSpec
    tensors: list[torch.Tensor]
    updated: Collection[int]
    seed: int | None
    observer: AbstractContextManager[object] = field(default_factory=nullcontext)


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
            if wide:
                instance.module.double()
            self._built[wide] = instance
        return self._built[wide]

    def _run(self, instance: model.Instance, arguments: _Arguments) -> Outputs:
        """It may change the arguments."""
        if arguments.seed is not None:
            randomness.seed_torch(arguments.seed)
        values = pytree.unflatten(arguments.tree_spec, arguments.tensors)
        with arguments.observer:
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

    def in_float64(self) -> Outputs | None:
        return self.models.in_float64(self._arguments())

    def perturbed(self, amount: float, attempt: int) -> Outputs | None:
        arguments = self._arguments(copied=True)
        randomness.seed_torch(self.sample.seed ^ (attempt + 1))
        self.runner.source.perturb(arguments.tensors, amount)
        return self.models.without_tf32(arguments)

    def on_other_sample(self, attempt: int) -> Outputs | None:
        arguments = self._arguments(copied=True)
        other = replace(self.sample, seed=self.sample.seed ^ (attempt + 1))
        return self.models.without_tf32(
            replace(arguments, tree_spec=self.runner.source.fill(other, arguments.tensors))
        )

    def observed(self, observer: AbstractContextManager[object]) -> Outputs | None:
        wide = self.models.in_float64(replace(self._arguments(), observer=observer))
        return wide or self.models.without_tf32(replace(self._arguments(copied=True), observer=observer))

    def _arguments(self, *, copied: bool = False) -> _Arguments:
        runner = self.runner
        (tree_spec, tensors), seed = (
            runner.inputs(self.call),
            runner.seeds[self.call] if runner.seeds else None,
        )
        return _Arguments(tree_spec, copies(tensors) if copied else tensors, runner.updated, seed)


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
