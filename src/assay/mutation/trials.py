"""Puts one kernel through its cases, in as many workers as that takes."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from assay.judging.protocol.orders import DEFAULT_TIMEOUT_S, ORIGINAL, Failure, Screened, Showing
from assay.mutation import cases as catalogue
from assay.mutation.benches import Bench
from assay.mutation.cases import OTHER_SIZES, STOCK, STRICT, STRICT_PARTS, Cases, only
from assay.mutation.findings import Control, Trial
from assay.mutation.subjects import Subject
from assay.mutation.workshop import Entrant
from assay.suite import SuiteCase
from assay.verdict import Status

_MOST_DEATHS = 3
_LEAST_CALL_LIMIT_S = 3.0
_HANG_FACTOR = 5


class DoesNotLoad(Exception):
    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.reason)
        self.failure = failure


@dataclass
class Examination:
    """One entrant's results. A case that it has not reached is in none of them."""

    bench: Bench
    entrant: Entrant
    manner: Showing
    needs_own_worker: bool = False
    failures: dict[str, Failure] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    passed: list[str] = field(default_factory=list)
    fatal: list[str] = field(default_factory=list)
    longest_call_s: float = 0.0

    def run(self, cases: Cases, most_deaths: int = _MOST_DEATHS) -> None:
        deaths = 0
        while deaths < most_deaths and not self.dies_on_own_inputs:
            settled = {*self.failures, *self.skipped, *self.passed}
            if not (remaining := {name: case for name, case in cases.items() if name not in settled}):
                return
            report = self._show(remaining)
            self.failures |= report.failures
            self.skipped |= report.skipped
            self.passed += report.passed
            self.longest_call_s = max(self.longest_call_s, report.longest_call_s)
            if report.fatal_case is None:
                return
            self.fatal.append(report.fatal_case)
            deaths += 1

    @property
    def dies_on_own_inputs(self) -> bool:
        return ORIGINAL in self.fatal or STOCK in self.fatal

    def _show(self, cases: Cases) -> Screened:
        showing = self.manner.model_copy(update={"cases": cases})
        report = self.bench.show(self.entrant, showing, fresh=self.needs_own_worker)
        self.needs_own_worker = False
        if self.bench.screener.worker_is_used and _may_be_inherited(report):
            report = self.bench.show(self.entrant, showing, fresh=True)
        if report.load_failure:
            raise DoesNotLoad(report.load_failure)
        return report


def try_unmutated(bench: Bench, subject: Subject, entrant: Entrant) -> Control:
    problem = bench.screener.describe()
    exam = Examination(bench, entrant, Showing(explain=True))
    cases = catalogue.value_cases(problem)
    exam.run(cases, len(cases))
    usual = SuiteCase(probe="signed" if "signed" in exam.passed else "stock")
    own = {name: catalogue.own_cases(name, suite) for name, suite in subject.suites.items()}
    cases |= catalogue.variation_cases(usual) | {name: each[name] for each in own.values() for name in each}
    exam.run(cases, len(cases))
    may_resize = problem.variable_sizes or not subject.keep_sizes
    for further in (catalogue.search_cases(), catalogue.size_cases(problem, usual) if may_resize else {}):
        exam.run(further)
        cases |= further
    resized = catalogue.sizes_of_a_verdict(problem, usual, exam.skipped) if may_resize else []
    members: dict[str, Collection[str]] = {
        ORIGINAL: [ORIGINAL],
        STRICT: [*STRICT_PARTS, *(resized if problem.variable_sizes else ())],
        **{name: [name] for name in STRICT_PARTS},
        OTHER_SIZES: resized,
        **own,
    }
    refusals, skipped, suites = {}, {}, {}
    for suite, names in members.items():
        if failed := [name for name in names if name in exam.failures]:
            refusals[suite] = f"{failed[0]}: " * (failed[0] != suite) + exam.failures[failed[0]].reason
        elif passed := tuple(name for name in names if name in exam.passed):
            suites[suite] = passed
        else:
            skipped[suite] = next((exam.skipped[name] for name in names if name in exam.skipped), "not tried")
    return Control(
        cases=only(cases, exam.passed),
        suites=suites,
        refusals=refusals,
        skipped=skipped,
        has_variable_sizes=bool(problem.variable_sizes),
        longest_call_s=exam.longest_call_s,
    )


def carrier_is_sound(bench: Bench, control: Control, entrant: Entrant) -> bool:
    """With no mutant selected it must pass, or its mutants would be killed for its own fault."""
    exam = Examination(bench, replace(entrant, variant=0), Showing(), needs_own_worker=not bench.is_on_gpu)
    try:
        exam.run(only(control.cases, [control.base or STOCK]))
    except DoesNotLoad:
        return False
    return not exam.failures


def try_mutant(bench: Bench, control: Control, entrant: Entrant, *, is_native: bool) -> Trial:
    """Raises DoesNotLoad."""
    limit_s = min(max(_LEAST_CALL_LIMIT_S, _HANG_FACTOR * control.longest_call_s), 10 * DEFAULT_TIMEOUT_S)
    manner = Showing(call_limit_s=limit_s)
    # On the host a stray write could reach anything in the process.
    exam = Examination(bench, entrant, manner, needs_own_worker=is_native and not bench.is_on_gpu)
    in_suites = only(control.cases, {name for names in control.suites.values() for name in names})
    exam.run(in_suites)
    for failure in exam.failures.values():
        if failure.status is Status.COMPILE_ERROR:  # as Triton's kernels do, at their first call
            raise DoesNotLoad(failure)
    if exam.dies_on_own_inputs:
        return Trial(failures=dict.fromkeys(in_suites, exam.failures[exam.fatal[0]]) | exam.failures)
    if control.base in exam.failures:
        return Trial(failures=exam.failures)
    exam.run(control.cases, 2)
    again = Examination(bench, entrant, manner.model_copy(update={"salt": 1}))
    again.run(only(control.cases, exam.failures.keys() - set(exam.fatal)), 1)
    return Trial(failures=exam.failures, repeatable=(*again.failures, *exam.fatal))


def _may_be_inherited(report: Screened) -> bool:
    """From an earlier mutant in the same worker."""
    return report.load_failure is not None or any(
        each.status in (Status.RUNTIME_ERROR, Status.OUT_OF_MEMORY) or "signal" in each.reason
        for each in report.failures.values()
    )
