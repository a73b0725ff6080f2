"""The calls that a suite adds to a verdict."""

from collections.abc import Iterator
from contextlib import contextmanager

from assay.checks.probes import DEFAULT_INPUTS, Probe, probe_for
from assay.errors import ProblemError
from assay.judging.referee.context import Court
from assay.judging.referee.errors import FatalProbe, NoFairTest, WorkerFault
from assay.judging.referee.steps import variations
from assay.judging.referee.steps.shapes import resized
from assay.judging.referee.workload_checker import Examiner
from assay.problem import Workload
from assay.suite import SuiteCase


def check(examiner: Examiner, *, with_sizes: bool) -> None:
    court = examiner.court
    for number, case in enumerate(court.options.suite_cases, 1):
        if examiner.workload.backward or (case.sizes and not with_sizes):
            continue
        name = f"suite-{number}"
        try:
            with court.stage("suite", "Checking the suite"):
                _check_case(examiner, name, case)
        except NoFairTest as excuse:
            examiner.note(name, "skipped", str(excuse))
            court.warn("suite-case-skipped", f"Case {number} of the suite does not count: {excuse}.")
        except WorkerFault as fault:
            examiner.note(name, "failed", str(case))
            fault.args = (f"Case {number} of the suite ({case}): {fault}",)
            raise
        else:
            examiner.note(name, "passed", str(case))


def call(examiner: Examiner, case: SuiteCase, probe: Probe) -> None:
    if probe is not DEFAULT_INPUTS and not examiner.table.source.can_probe:
        raise NoFairTest("the inputs hold no random floats from torch")
    excuse, turn = variations.examine_guarded(examiner, probe) if case.guarded else examiner.examine(probe)
    if turn is None:
        raise NoFairTest(excuse)


@contextmanager
def sparing_the_problem(court: Court, workload: Workload, name: str, case: SuiteCase) -> Iterator[None]:
    """The problem need not work at sizes that are not its own."""
    if case.sizes and (unknown := case.sizes.keys() - court.program.sizes(workload).keys()):
        known = ", ".join(court.program.sizes(workload)) or "none"
        raise ProblemError(f"The suite sets {min(unknown)}, and the sizes that can vary here are: {known}.")
    if name in court.job.lessons.fatal_probes:
        raise NoFairTest("the reference does not survive these inputs")
    if case.parameters and (excuse := variations.why_parameters_stay(court)):
        raise NoFairTest(excuse)
    try:
        yield
    except (NoFairTest, FatalProbe):
        raise
    except Exception as error:
        if not case.sizes or (isinstance(error, WorkerFault) and error.role == "candidate"):
            raise
        if (isinstance(error, WorkerFault) and error.fatal) or court.target.lasting_fault():
            raise FatalProbe(name) from error
        raise NoFairTest("the problem does not run at these sizes") from error


def _check_case(main: Examiner, name: str, case: SuiteCase) -> None:
    court, probe = main.court, probe_for(case)
    if main.has_state:
        raise NoFairTest("the reference depends on earlier calls")
    with sparing_the_problem(court, main.workload, name, case), _instances_for(main, case):
        examiner = main
        if case.sizes:
            examiner = Examiner(court, resized(main.workload, case.sizes), like=main, seating="single")
        for _ in range(case.calls):
            call(examiner, case, probe)
        if case.sizes:
            examiner.table.release()


@contextmanager
def _instances_for(examiner: Examiner, case: SuiteCase) -> Iterator[None]:
    court = examiner.court

    def renew(*, moved: bool) -> None:
        if case.parameters:
            recipe = variations.with_moved_parameters(court) if moved else court.recipe
            examiner.use(recipe)
            for side in (court.reference, court.candidate):
                court.construct(side, recipe)

    renew(moved=True)
    try:
        yield
    except Exception as error:
        if not (isinstance(error, WorkerFault) and error.fatal) and not isinstance(error, FatalProbe):
            renew(moved=False)
        raise
    renew(moved=False)
