"""Puts one kernel through its cases, in as many workers as that takes."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from assay.judging.options import DEFAULT_TIMEOUT_S
from assay.judging.protocol.mutants import ORIGINAL, Failure, MutantRequest, MutantResult
from assay.mutation import cases as catalogue
from assay.mutation.builder import BuiltMutant
from assay.mutation.cases import DEFAULT_INPUTS, OTHER_SIZES, STRICT, STRICT_PARTS, Cases, only
from assay.mutation.journal import Control, Trial
from assay.mutation.runner import MutantRunner
from assay.mutation.targets import AuditTarget
from assay.suite import SuiteCase
from assay.verdict import Status

_MOST_DEATHS = 3
_LEAST_CALL_LIMIT_S = 3.0
_HANG_FACTOR = 5
_GAVE_UP = "the unmutated kernel had already crashed or hung"
_NO_OTHER_SIZES = "no size of the problem can be changed"


class DoesNotLoad(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.failure = failure


@dataclass
class CaseRun:
    """One kernel's results. A case that it has not reached is in none of them."""

    runner: MutantRunner
    built: BuiltMutant
    request: MutantRequest
    needs_own_worker: bool = False
    failures: dict[str, Failure] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    passed: list[str] = field(default_factory=list)
    fatal: list[str] = field(default_factory=list)
    longest_call_s: float = 0.0

    def run(self, cases: Cases, most_deaths: int = _MOST_DEATHS) -> None:
        deaths = 0
        while deaths < most_deaths and not self.dies_on_own_inputs:
            if not (remaining := self._remaining(cases)):
                return
            result = self._send(remaining)
            self.failures |= result.failures
            self.skipped |= result.skipped
            self.passed += result.passed
            self.longest_call_s = max(self.longest_call_s, result.longest_call_s)
            if result.fatal_case is None:
                return
            self.fatal.append(result.fatal_case)
            deaths += 1

    @property
    def dies_on_own_inputs(self) -> bool:
        return ORIGINAL in self.fatal or DEFAULT_INPUTS in self.fatal

    def trial(self, cases: Cases, repeatable: tuple[str, ...] = ()) -> Trial:
        """Accounts for each of `cases`."""
        failures = self.failures
        why = f"It had already crashed or hung on {', '.join(self.fatal)}, so it was given up."
        if self.dies_on_own_inputs:
            failures = dict.fromkeys(cases, failures[self.fatal[0]]) | failures
            why = "It crashes or hangs on the problem's own inputs, which counts as a kill for every suite."
        return Trial(
            failures=failures,
            unreached=dict.fromkeys(self._remaining(cases), why),
            skipped={name: reason for name, reason in self.skipped.items() if name in cases},
            repeatable=repeatable,
        )

    def _remaining(self, cases: Cases) -> Cases:
        settled = {*self.failures, *self.skipped, *self.passed}
        return {name: case for name, case in cases.items() if name not in settled}

    def _send(self, cases: Cases) -> MutantResult:
        request = self.request.model_copy(update={"cases": cases})
        result = self.runner.run(self.built, request, fresh=self.needs_own_worker)
        self.needs_own_worker = False
        if self.runner.session.worker_was_used and _may_be_inherited(result):
            result = self.runner.run(self.built, request, fresh=True)
        if result.load_failure:
            raise DoesNotLoad(result.load_failure)
        return result


def try_unmutated(runner: MutantRunner, target: AuditTarget, built: BuiltMutant) -> Control:
    problem = runner.session.open()
    cases_run = CaseRun(runner, built, MutantRequest(explain=True))
    cases = catalogue.value_cases(problem)
    cases_run.run(cases, len(cases))
    usual = SuiteCase(probe="signed" if "signed" in cases_run.passed else "stock")
    own = {name: catalogue.own_cases(name, suite) for name, suite in target.suites.items()}
    cases |= catalogue.variation_cases(usual) | {name: each[name] for each in own.values() for name in each}
    cases_run.run(cases, len(cases))
    may_resize = problem.variable_sizes or not target.keep_sizes
    for further in (catalogue.search_cases(), catalogue.size_cases(problem, usual) if may_resize else {}):
        cases_run.run(further)
        cases |= further
    resized = catalogue.sizes_of_a_verdict(problem, usual, cases_run.skipped) if may_resize else []
    members: dict[str, Collection[str]] = {
        ORIGINAL: [ORIGINAL],
        STRICT: [*STRICT_PARTS, *(resized if problem.variable_sizes else ())],
        **{name: [name] for name in STRICT_PARTS},
        OTHER_SIZES: resized,
        **own,
    }
    refusals, skipped, suites = {}, {}, {}
    for suite, names in members.items():
        if failed := [name for name in names if name in cases_run.failures]:
            refusals[suite] = f"{failed[0]}: " * (failed[0] != suite) + cases_run.failures[failed[0]].reason
        elif passed := tuple(name for name in names if name in cases_run.passed):
            suites[suite] = passed
        else:
            reasons = (cases_run.skipped[name] for name in names if name in cases_run.skipped)
            skipped[suite] = next(reasons, _GAVE_UP if names else _NO_OTHER_SIZES)
    return Control(
        cases=only(cases, cases_run.passed),
        suites=suites,
        refusals=refusals,
        skipped=skipped,
        has_variable_sizes=bool(problem.variable_sizes),
        longest_call_s=cases_run.longest_call_s,
    )


def schema_is_sound(runner: MutantRunner, control: Control, built: BuiltMutant) -> bool:
    """With no mutant selected it must pass, or its mutants would be killed for its own fault."""
    cases_run = CaseRun(
        runner, replace(built, variant=0), MutantRequest(), needs_own_worker=not runner.is_on_gpu
    )
    try:
        cases_run.run(only(control.cases, [control.base or DEFAULT_INPUTS]))
    except DoesNotLoad:
        return False
    return not cases_run.failures


def try_mutant(runner: MutantRunner, control: Control, built: BuiltMutant, *, is_native: bool) -> Trial:
    """Raises DoesNotLoad."""
    limit_s = min(max(_LEAST_CALL_LIMIT_S, _HANG_FACTOR * control.longest_call_s), 10 * DEFAULT_TIMEOUT_S)
    request = MutantRequest(call_limit_s=limit_s)
    # On the host a stray write could reach anything in the process.
    cases_run = CaseRun(runner, built, request, needs_own_worker=is_native and not runner.is_on_gpu)
    in_suites = only(control.cases, {name for names in control.suites.values() for name in names})
    cases_run.run(in_suites)
    for failure in cases_run.failures.values():
        if failure.status is Status.COMPILE_ERROR:  # as Triton's kernels do, at their first call
            raise DoesNotLoad(failure)
    if cases_run.dies_on_own_inputs or control.base in cases_run.failures:
        return cases_run.trial(in_suites)
    cases_run.run(control.cases, 2)
    again = CaseRun(runner, built, request.model_copy(update={"salt": 1}))
    again.run(only(control.cases, cases_run.failures.keys() - set(cases_run.fatal)), 1)
    return cases_run.trial(in_suites, repeatable=(*again.failures, *cases_run.fatal))


def _may_be_inherited(result: MutantResult) -> bool:
    """From an earlier mutant in the same worker."""
    return result.load_failure is not None or any(
        each.status in (Status.RUNTIME_ERROR, Status.OUT_OF_MEMORY) or each.worker_died
        for each in result.failures.values()
    )
