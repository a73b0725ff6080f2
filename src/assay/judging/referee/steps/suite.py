"""The calls that a suite adds to a verdict."""

from collections.abc import Iterator
from contextlib import contextmanager

from assay.checks.probes import PACKED, Probe, probe_for
from assay.errors import ProblemError
from assay.judging.protocol.worker import ModelInit
from assay.judging.referee.context import EvalContext
from assay.judging.referee.errors import FatalProbe, SkipCase, WorkerFault, is_candidates, is_fatal
from assay.judging.referee.steps import memory, parameters
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.problem import Workload
from assay.suite import SuiteCase


def check(checker: WorkloadChecker, *, with_sizes: bool) -> None:
    context, record = checker.context, checker.record
    for number, case in enumerate(context.spec.suite_cases, 1):
        if checker.oracle.workload.backward or (case.sizes and not with_sizes):
            continue
        name = f"suite-{number}"
        try:
            with context.stages.stage("suite", "Checking the suite"):
                _check_case(checker, case)
        except SkipCase as reason:
            record.note(name, "skipped", str(reason))
            context.findings.warn(
                "suite-case-skipped", f"Case {number} of the suite does not count: {reason}."
            )
        except WorkerFault as fault:
            record.note(name, "failed", str(case))
            fault.add_context(f"Case {number} of the suite ({case}): ")
            raise
        else:
            record.note(name, "passed", str(case))
        context.construct_models(checker.oracle.models.init)


def check_call(checker: WorkloadChecker, case: SuiteCase, probe: Probe) -> None:
    if not checker.oracle.takes(probe):
        kind = "integers" if probe.integers else "floats"
        is_unordered = probe is PACKED and checker.oracle.can_probe
        raise SkipCase(
            "the reference does not select by order"
            if is_unordered
            else f"the inputs hold no random {kind} from torch"
        )
    reason, result = memory.check_guarded_call(checker, probe) if case.guarded else checker.check_probe(probe)
    if result is None:
        raise SkipCase(reason)


def moved_models(checker: WorkloadChecker) -> tuple[ModelInit, ModelInit]:
    if not (pairing := parameters.pairing_for(checker)).reference:
        raise SkipCase(
            "the change would not reach the candidate"
            if pairing.unmatched
            else "no parameter starts as a constant"
        )
    return parameters.inits(checker, pairing)


@contextmanager
def skipping_if_unfair(context: EvalContext, workload: Workload, case: SuiteCase) -> Iterator[None]:
    """Raises SkipCase where the problem fails, since it need not work at sizes that are not its own."""
    if case.sizes and (unknown := case.sizes.keys() - context.program.sizes(workload).keys()):
        known = ", ".join(context.program.sizes(workload)) or "none"
        raise ProblemError(f"The suite sets {min(unknown)}, and the sizes that can vary here are: {known}.")
    key = case.model_dump_json()  # not its position, since it is remembered for verdicts with other suites
    if key in context.retry.fatal_probes:
        raise SkipCase("the reference does not survive these inputs")
    try:
        yield
    except (SkipCase, FatalProbe):
        raise
    except Exception as error:
        if not case.sizes or is_candidates(error):
            raise
        if is_fatal(error) or context.target.lasting_fault():
            raise FatalProbe(key) from error
        raise SkipCase("the problem does not run at these sizes") from error


def _check_case(checker: WorkloadChecker, case: SuiteCase) -> None:
    context, probe = checker.context, probe_for(case)
    if checker.oracle.facts.has_state:
        raise SkipCase("the reference depends on earlier calls")
    with skipping_if_unfair(context, checker.oracle.workload, case):
        if case.parameters:
            checker = checker.with_model(*moved_models(checker))
        if case.sizes:
            checker = WorkloadChecker.of(checker.oracle.with_sizes(case.sizes, "single"))
        for _ in range(case.calls):
            check_call(checker, case, probe)
        if case.sizes:
            checker.oracle.release()
