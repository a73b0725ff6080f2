"""Checks the calls of a baseline that is another candidate. It is not on trial, so it earns a warning."""

from assay.checks.probes import DEFAULT_INPUTS
from assay.judging.protocol.worker import ModelInit
from assay.judging.referee.call_runner import CallResult
from assay.judging.referee.errors import WorkerFault, is_candidates
from assay.judging.referee.reference.oracle import Oracle
from assay.judging.referee.validation import answers
from assay.judging.referee.workload_checker import WorkloadChecker


class Rival:
    """For one workload."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle, self._context, self._worker = oracle, oracle.context, oracle.context.workers.baseline
        self._checker = WorkloadChecker.of(oracle)
        self._is_wrong = False

    def warm_up(self) -> None:
        """Like a candidate, it gets the reference's weights if it is wrong with its own."""
        init = self._oracle.models.init
        loading = init.model_copy(update={"loads": init})
        has_weights = bool(self._context.workers.reference.await_model().weights)
        choices = [loading] if self._context.spec.loads_weights else [init, loading][: 1 + has_weights]
        self._start_with(next((each for each in choices[:-1] if self._is_right_with(each)), choices[-1]))

    def check(self, expected: CallResult, actual: CallResult, first: int = 0) -> None:
        if not self._is_wrong and (reason := self._fault(self._checker, expected, actual, first)):
            self._is_wrong = True
            self._context.findings.warn("baseline-differs", f"The baseline would be refused. {reason}")

    def _is_right_with(self, init: ModelInit) -> bool:
        oracle = self._oracle
        self._start_with(init)
        expected = answers.call(oracle, oracle.next_sample(DEFAULT_INPUTS))
        return not self._fault(WorkloadChecker.of(oracle), expected, oracle.runner.call(self._worker))

    def _start_with(self, init: ModelInit) -> None:
        self._worker.use_model(init)
        self._worker.await_model()
        for _ in range(2):
            self._oracle.runner.call(self._worker)
        if self._oracle.facts.has_state:  # all three must have had the same calls
            self._context.construct_models(self._oracle.models.init, anew=True)
            self._worker.construct(init)

    @staticmethod
    def _fault(checker: WorkloadChecker, expected: CallResult, actual: CallResult, first: int = 0) -> str:
        try:
            checker.check(expected, actual, first=first)
        except WorkerFault as fault:
            if not is_candidates(fault):
                raise
            return str(fault)
        return ""
