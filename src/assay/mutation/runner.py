"""Runs an audit's mutants on the pool. An executor stays with one target, whose reference answers it has."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TypeVar

from assay.context import RunContext
from assay.errors import AssayError
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.mutant_session import MutantSession
from assay.judging.coordinator.pool import Affinity, Pool
from assay.judging.protocol.mutants import MutantRequest, MutantResult
from assay.mutation.builder import BuiltMutant, MutantBuilder

_TRIALS_WORTH_AN_EXECUTOR = 12

Value = TypeVar("Value")


class MutantRunner:
    """One target's mutants on one executor."""

    def __init__(self, builder: MutantBuilder, executor: Executor, context: RunContext) -> None:
        self._builder, self._context = builder, context
        self.session = MutantSession(
            builder.spec, executor, builder.service(builder.original.result(), context)
        )
        self.is_on_gpu = executor.gpu is not None

    def run(self, built: BuiltMutant, request: MutantRequest, *, fresh: bool) -> MutantResult:
        request = request.model_copy(update={"candidate": built.source, "variant": built.variant})
        return self.session.run(request, self._builder.service(built, self._context), fresh=fresh)


class TargetQueue(Affinity):
    """One target's work for the pool."""

    idle_s = 0.5

    def __init__(self, pool: Pool, builder: MutantBuilder, peers: Sequence["TargetQueue"]) -> None:
        """`peers` are all of the audit's queues."""
        self.expected = 0
        """About how many trials are still to come."""
        self.is_over = False
        self._pool, self._builder, self._peers = pool, builder, peers
        self._runners: dict[Executor, MutantRunner] = {}

    def submit(self, work: Callable[[MutantRunner], Value]) -> Future[Value]:
        def run(executor: Executor, context: RunContext) -> Value:
            if executor not in self._runners:
                self._runners[executor] = MutantRunner(self._builder, executor, context)
            return work(self._runners[executor])

        return self._pool.submit(run, self)

    def warm_up(self) -> None:
        """Its executors ask the reference while the mutants build. Any trouble shows again later."""
        for _ in range(self.expected // _TRIALS_WORTH_AN_EXECUTOR):
            self.submit(lambda runner: runner.session.open())

    def close(self) -> None:
        self.is_over = True
        self._pool.withdraw(self)

    def is_exclusive(self) -> bool:
        return not self.is_over

    def admits_executor(self, held: Sequence[Affinity]) -> bool:
        """A second one must ask the reference everything again, so each target gets its first before that."""
        if self not in held:
            return True
        all_have_one = all(peer.is_over or peer in held for peer in self._peers)
        return all_have_one and self.expected >= _TRIALS_WORTH_AN_EXECUTOR * (held.count(self) + 1)

    def on_idle(self, executor: Executor, context: RunContext) -> None:
        if self.is_over or executor.lease.are_slots_wanted():
            self.on_leave(executor)

    def on_leave(self, executor: Executor) -> None:
        """Gives its share of the device's memory back."""
        if runner := self._runners.get(executor):
            with suppress(AssayError, OSError):
                runner.session.close()
