"""Takes one subject from its builds to its strengthened suite, leaving out what the journal has."""

import functools
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from assay.building.builder import Builder
from assay.errors import ProblemError
from assay.judging.coordinator.case import Case
from assay.mutation.benches import Bench, Benches, CalledOff, Docket
from assay.mutation.findings import Control, Findings, Strengthening, Trial
from assay.mutation.mutant import Mutant
from assay.mutation.results import Results, Standing
from assay.mutation.strengthening import UNMUTATED, strengthen
from assay.mutation.subjects import Subject, digest
from assay.mutation.trials import DoesNotLoad, carrier_is_sound, try_mutant, try_unmutated
from assay.mutation.workshop import Batch, Entrant, Workshop
from assay.verdict import Status

Given = TypeVar("Given")
Value = TypeVar("Value")


@dataclass(frozen=True)
class Means:
    """What the inquiries of one audit share."""

    findings: Findings
    benches: Benches
    builders: Executor
    builders_each: int
    light_builder: Builder


class _NotAudited(Exception):
    def __init__(self, standing: Standing, reason: str) -> None:
        super().__init__(reason)
        self.standing = standing


class Inquiry:
    """`run` has a thread to itself. Others may look at `results` meanwhile."""

    def __init__(self, subject: Subject, case: Case, means: Means) -> None:
        self._subject, self._means, self._key = subject, means, subject.key
        self._workshop = Workshop(subject, case, means.light_builder, self._tick)
        self._docket = Docket(case, self._workshop, 0)
        means.benches.announce(self._docket)
        self._pending: dict[Future[Any], Callable[[Any], None]] = {}
        self._untried: set[Mutant] = set()
        self._tried: dict[Mutant, Trial] = {}
        """Also those that may yet turn out to be equivalent."""
        self._is_over = False
        self.results = results = Results(subject)
        for mutant in subject.mutants:
            if trial := means.findings.get(self._key_of(mutant), Trial):
                results.trials[mutant] = trial
        results.kept = len(results.trials)

    def run(self) -> None:
        try:
            self._inquire()
        except (_NotAudited, ProblemError) as error:
            self.results.standing = error.standing if isinstance(error, _NotAudited) else "unjudgeable"
            self.results.reason, self.results.trials = str(error), {}
        finally:
            self._is_over = True
            self._means.benches.dismiss(self._docket)

    def _inquire(self) -> None:
        subject, results, findings = self._subject, self.results, self._means.findings
        if not subject.mutants:
            raise _NotAudited("nothing_to_mutate", "There is nothing to mutate in this kernel, so no score.")
        untried = [mutant for mutant in subject.mutants if mutant not in results.trials]
        last_key = digest(self._key, *map(self._key_of, subject.mutants), subject.right)
        if control := findings.get(self._key, Control):
            self._adopt(control)
            if not untried and (strengthening := findings.get(last_key, Strengthening)):
                results.strengthening = strengthening
                return
        self._untried, self._tried = set(untried), dict(results.trials)
        original = self._start_builds(untried)
        right = {name: self._build(self._workshop.build, source) for name, source in subject.right.items()}
        self._docket.expected = len(untried)
        self._means.benches.open(self._docket)
        self._adopt(control or findings.record(self._key, self._try_unmutated(original)))
        while self._untried:
            self._handle_next()
        entrants = {UNMUTATED: original, **{name: built.result() for name, built in right.items()}}
        chosen = self._on_bench(lambda bench: strengthen(bench, results.control, self._tried, entrants))
        results.strengthening = findings.record(last_key, chosen.result())
        self._means.benches.dismiss(self._docket)
        while self._pending:
            self._handle_next()

    def _start_builds(self, mutants: list[Mutant]) -> Entrant:
        self._workshop.start(self._means.builders)
        for batch in self._workshop.batches(mutants, self._means.builders_each):
            self._order(batch)
        original = self._workshop.original.result()
        if original.lacking_tool:
            raise _NotAudited("unjudgeable", original.lacking_tool)
        if original.error_log:
            raise _NotAudited("refused", f"The unmutated kernel does not build: {original.first_error}")
        return original

    def _try_unmutated(self, original: Entrant) -> Control:
        try:
            return self._on_bench(lambda bench: try_unmutated(bench, self._subject, original)).result()
        except DoesNotLoad as error:
            raise _NotAudited("refused", f"The unmutated kernel does not load. {error}") from None

    def _adopt(self, control: Control) -> None:
        self.results.control = control
        if control.base is None:
            raise _NotAudited("refused", "The unmutated kernel fails on the problem's own inputs.")

    def _order(self, batch: Batch) -> None:
        self._pending[self._build(self._workshop.build_batch, batch)] = self._take_delivery

    def _take_delivery(self, delivery: tuple[dict[Mutant, Entrant], list[Batch]]) -> None:
        entrants, batches = delivery
        for batch in batches:
            self._order(batch)
        if carried := next((each for each in entrants.values() if each.variant), None):
            check = self._on_bench(lambda bench: carrier_is_sound(bench, self.results.control, carried))
            self._pending[check] = functools.partial(self._admit, entrants)
        else:
            self._admit(entrants, True)

    def _admit(self, entrants: dict[Mutant, Entrant], is_sound: bool) -> None:
        for mutant, entrant in entrants.items():
            if not is_sound:
                self._order([mutant])
            elif entrant.error_log:
                self._conclude(mutant, Trial(state="not_built", note=entrant.first_error))
            else:
                trial = self._on_bench(functools.partial(self._try, mutant, entrant))
                self._pending[trial] = functools.partial(self._conclude, mutant)

    def _try(self, mutant: Mutant, entrant: Entrant, bench: Bench) -> Trial | None:
        """None if it needs a build of its own."""
        control = self.results.control
        try:
            return try_mutant(bench, control, entrant, is_native=mutant.place != "python")
        except DoesNotLoad as error:
            if entrant.variant:
                return None
            if error.failure.status is Status.COMPILE_ERROR:
                return Trial(state="not_built", note=error.failure.reason)
            return Trial(failures=dict.fromkeys(control.cases, error.failure))
        except ProblemError as error:
            return Trial(note=f"It could not be tried, and counts as a survivor. {error}")

    def _conclude(self, mutant: Mutant, trial: Trial | None) -> None:
        def record(is_equivalent: bool) -> None:
            assert trial
            finding = Trial(state="equivalent") if is_equivalent else trial
            self.results.trials[mutant] = self._means.findings.record(self._key_of(mutant), finding)

        if trial is None:
            return self._order([mutant])
        self._untried.remove(mutant)
        self._tried[mutant], self._docket.expected = trial, len(self._untried)
        if trial.state != "tried" or trial.failures:
            return record(False)
        self._pending[self._build(self._workshop.is_equivalent, mutant)] = record
        return None

    def _handle_next(self) -> None:
        for future in wait(self._pending, return_when=FIRST_COMPLETED).done:
            self._pending.pop(future)(future.result())

    def _build(self, work: Callable[[Given], Value], given: Given) -> Future[Value]:
        self._tick()
        return self._means.builders.submit(work, given)

    def _on_bench(self, work: Callable[[Bench], Value]) -> Future[Value]:
        return self._means.benches.submit(self._docket, work)

    def _key_of(self, mutant: Mutant) -> str:
        return f"{self._key} {mutant.id} {digest(mutant.file, mutant.edits)[:8]}"

    def _tick(self) -> None:
        self._means.benches.tick()
        if self._is_over:
            raise CalledOff
