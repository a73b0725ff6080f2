"""Takes one target from its builds to its strengthened suite, leaving out what the journal has."""

import functools
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

from assay.building.builder import Builder
from assay.errors import ProblemError
from assay.judging.coordinator.devices import Devices
from assay.judging.coordinator.pool import Pool
from assay.mutation.builder import Batch, BuiltMutant, MutantBuilder
from assay.mutation.generation.mutant import Mutant
from assay.mutation.journal import AuditJournal, Control, Strengthening, Trial
from assay.mutation.results import AuditResults, Standing
from assay.mutation.runner import MutantRunner, TargetQueue
from assay.mutation.strengthening import UNMUTATED, strengthen
from assay.mutation.targets import AuditTarget, digest
from assay.mutation.trials import DoesNotLoad, schema_is_sound, try_mutant, try_unmutated
from assay.verdict import Status

Given = TypeVar("Given")
Value = TypeVar("Value")


@dataclass(frozen=True)
class AuditResources:
    """What the targets of one audit share."""

    journal: AuditJournal
    devices: Devices
    pool: Pool
    builders: Executor
    builders_each: int
    shim_only: Builder
    queues: list[TargetQueue] = field(default_factory=list)


class _NotAudited(Exception):
    def __init__(self, standing: Standing, reason: str) -> None:
        super().__init__(reason)
        self.standing = standing


class AuditRun:
    """`run` has a thread to itself. Others may look at `results` meanwhile."""

    def __init__(self, target: AuditTarget, resources: AuditResources) -> None:
        self._target, self._resources, self._key = target, resources, target.key
        self._ended = threading.Event()
        self._context = resources.pool.context.until(self._ended)
        self._builder = MutantBuilder(target, resources.devices, resources.shim_only, self._context)
        self._queue = TargetQueue(resources.pool, self._builder, resources.queues)
        resources.queues.append(self._queue)
        self._pending: dict[Future[Any], Callable[[Any], None]] = {}
        self._untried: set[Mutant] = set()
        self._tried: dict[Mutant, Trial] = {}
        """Also those that may yet turn out to be equivalent."""
        self.results = results = AuditResults(target)
        for mutant in target.mutants:
            if trial := resources.journal.get(self._key_of(mutant), Trial):
                results.trials[mutant] = trial
        results.kept = len(results.trials)

    def run(self) -> None:
        try:
            self._audit()
        except (_NotAudited, ProblemError) as error:
            self.results.standing = error.standing if isinstance(error, _NotAudited) else "unjudgeable"
            self.results.reason, self.results.trials = str(error), {}
        finally:
            self._ended.set()
            self._queue.close()

    def _audit(self) -> None:
        target, results, journal = self._target, self.results, self._resources.journal
        if not target.mutants:
            raise _NotAudited("nothing_to_mutate", "There is nothing to mutate in this kernel, so no score.")
        untried = [mutant for mutant in target.mutants if mutant not in results.trials]
        last_key = digest(self._key, *map(self._key_of, target.mutants), target.right)
        if control := journal.get(self._key, Control):
            self._adopt(control)
            if not untried and (strengthening := journal.get(last_key, Strengthening)):
                results.strengthening = strengthening
                return
        self._untried, self._tried = set(untried), dict(results.trials)
        original = self._start_builds(untried)
        right = {name: self._build(self._builder.build, source) for name, source in target.right.items()}
        self._queue.expected = len(untried)
        self._queue.warm_up()
        self._adopt(control or journal.record(self._key, self._try_unmutated(original)))
        while self._untried:
            self._handle_next()
        kernels = {UNMUTATED: original, **{name: built.result() for name, built in right.items()}}
        chosen = self._queue.submit(lambda runner: strengthen(runner, results.control, self._tried, kernels))
        results.strengthening = journal.record(last_key, chosen.result())
        self._queue.close()
        while self._pending:
            self._handle_next()

    def _start_builds(self, mutants: list[Mutant]) -> BuiltMutant:
        self._builder.start(self._resources.builders)
        for batch in self._builder.batches(mutants, self._resources.builders_each):
            self._submit_build(batch)
        original = self._builder.original.result()
        if original.missing_tool:
            raise _NotAudited("unjudgeable", original.missing_tool)
        if original.error_log:
            raise _NotAudited("refused", f"The unmutated kernel does not build: {original.first_error}")
        return original

    def _try_unmutated(self, original: BuiltMutant) -> Control:
        try:
            return self._queue.submit(lambda runner: try_unmutated(runner, self._target, original)).result()
        except DoesNotLoad as error:
            raise _NotAudited("refused", f"The unmutated kernel does not load. {error}") from None

    def _adopt(self, control: Control) -> None:
        self.results.control = control
        if control.base is None:
            raise _NotAudited("refused", "The unmutated kernel fails on the problem's own inputs.")

    def _submit_build(self, batch: Batch) -> None:
        self._pending[self._build(self._builder.build_batch, batch)] = self._on_built

    def _on_built(self, result: tuple[dict[Mutant, BuiltMutant], list[Batch]]) -> None:
        kernels, batches = result
        for batch in batches:
            self._submit_build(batch)
        if in_schema := next((each for each in kernels.values() if each.variant), None):
            check = self._queue.submit(
                lambda runner: schema_is_sound(runner, self.results.control, in_schema)
            )
            self._pending[check] = functools.partial(self._submit_trials, kernels)
        else:
            self._submit_trials(kernels, True)

    def _submit_trials(self, kernels: dict[Mutant, BuiltMutant], is_sound: bool) -> None:
        for mutant, built in kernels.items():
            if not is_sound:
                self._submit_build([mutant])
            elif built.error_log:
                self._conclude(mutant, Trial(state="not_built", note=built.first_error))
            else:
                trial = self._queue.submit(functools.partial(self._try, mutant, built))
                self._pending[trial] = functools.partial(self._conclude, mutant)

    def _try(self, mutant: Mutant, built: BuiltMutant, runner: MutantRunner) -> Trial | None:
        """None if it needs a build of its own."""
        control = self.results.control
        try:
            return try_mutant(runner, control, built, is_native=mutant.place != "python")
        except DoesNotLoad as error:
            if built.variant:
                return None
            if error.failure.status is Status.COMPILE_ERROR:
                return Trial(state="not_built", note=error.failure.reason)
            return Trial(failures=dict.fromkeys(control.cases, error.failure))
        except ProblemError as error:
            note = f"It could not be tried, and counts as a survivor. {error}"
            return Trial(note=note, unreached=dict.fromkeys(control.cases, note))

    def _conclude(self, mutant: Mutant, trial: Trial | None) -> None:
        def record(is_equivalent: bool) -> None:
            assert trial
            final = Trial(state="equivalent") if is_equivalent else trial
            self.results.trials[mutant] = self._resources.journal.record(self._key_of(mutant), final)

        if trial is None:
            return self._submit_build([mutant])
        self._untried.remove(mutant)
        self._tried[mutant], self._queue.expected = trial, len(self._untried)
        if trial.state != "tried" or trial.failures:
            return record(False)
        self._pending[self._build(self._builder.is_equivalent, mutant)] = record
        return None

    def _handle_next(self) -> None:
        for future in wait(self._pending, return_when=FIRST_COMPLETED).done:
            self._pending.pop(future)(future.result())

    def _build(self, work: Callable[[Given], Value], given: Given) -> Future[Value]:
        self._context.check_cancelled()
        return self._resources.builders.submit(work, given)

    def _key_of(self, mutant: Mutant) -> str:
        return f"{self._key} {mutant.id} {digest(mutant.file, mutant.edits)[:8]}"
