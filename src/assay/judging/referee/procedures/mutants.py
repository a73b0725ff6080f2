"""The referee's part in an audit: one mutant after another meets the same cases, and none is timed."""

from dataclasses import dataclass, field, replace

import torch

from assay.checks.probes import DEFAULT_INPUTS, Probe, probe_for
from assay.errors import ProblemError
from assay.judging.options import DEFAULT_TIMEOUT_S
from assay.judging.protocol import codec
from assay.judging.protocol.mutants import (
    MUTANT_REQUEST,
    ORIGINAL,
    Failure,
    MutantRequest,
    MutantResult,
    SessionOpened,
)
from assay.judging.referee.context import EvalContext
from assay.judging.referee.errors import CONSTANT_OUTPUT, SkipCase, WorkerExited, WorkerFault
from assay.judging.referee.reference.cache import ReferenceCache
from assay.judging.referee.reference.oracle import Oracle, SampleSequence, resized
from assay.judging.referee.steps import suite, weights
from assay.judging.referee.validation.facts import validate
from assay.judging.referee.workload_checker import WorkloadChecker
from assay.problem import Workload
from assay.suite import SuiteCase
from assay.verdict import Status

_MOST_CACHE_BYTES = 1 << 30
_CACHE_SHARE = 64
_CACHES = 3  # answers, reruns and inputs


def serve(context: EvalContext) -> None:
    runner = _MutantRunner(context)
    message: SessionOpened | MutantResult = runner.open()
    while True:
        frame = context.sharing.link.request(message, context.sharing.yield_device)
        request = codec.parse(frame, MUTANT_REQUEST)
        if request.candidate is None:
            return
        if request.new_worker is not None:
            context.workers.replace_candidate(frame.descriptors[0], request.new_worker)
        message = runner.run(request)


@dataclass
class _Tally:
    failures: dict[str, Failure] = field(default_factory=dict)
    skip_reasons: dict[str, str] = field(default_factory=dict)
    counted: set[str] = field(default_factory=set)
    finished: list[str] = field(default_factory=list)
    fatal_case: str | None = None
    worker_died: bool = False


class _MutantRunner:
    def __init__(self, context: EvalContext) -> None:
        size = self._cache_bytes = min(_MOST_CACHE_BYTES, context.target.memory_bytes()[1] // _CACHE_SHARE)
        cache = ReferenceCache(answer_bytes=size, most_bytes_each=size, rerun_bytes=size)
        self._context = replace(context, cache=cache)
        self._checkers: dict[tuple[str, ...], WorkloadChecker] = {}
        """The least recently used comes first."""
        self._probes: dict[str, Probe] = {}
        self._working_bytes = 0
        self._has_several_models = any(map(context.program.model_constants, context.workloads))

    def open(self) -> SessionOpened:
        context = self._context
        for workload in context.workloads:
            with context.workload_scope(workload):
                oracle = validate(self._checker(workload, SuiteCase()).oracle)
                if oracle.facts.has_state:
                    raise ProblemError("The reference depends on earlier calls, so no answer can be reused.")
                self._working_bytes = max(self._working_bytes, oracle.facts.peak_bytes)
                oracle.reserve_memory(_CACHES * self._cache_bytes + self._working_bytes)
        if all(facts.is_constant for facts in context.cache.facts.values()):
            raise ProblemError(CONSTANT_OUTPUT)
        torch.set_num_threads(1)  # the other executors have the other cores
        sizes = context.program.sizes(context.workloads[-1])
        return SessionOpened(
            needs_worker=not self._reset_candidate(),
            sizes=sizes,
            variable_sizes=tuple(name for name in context.program.variable_sizes() if name in sizes),
            upstream_calls=len(context.upstream.trial_seeds),
        )

    def run(self, request: MutantRequest) -> MutantResult:
        workers = self._context.workers
        load = self._context.spec.model_copy(update={"candidate": request.candidate}).load_request(
            "candidate"
        )
        try:
            workers.load("candidate", load.model_copy(update={"variant": request.variant}))
            workers.candidate.await_model()
            self._load_weights()
        except WorkerFault as fault:
            failure, died = Failure(status=fault.status, reason=str(fault)), isinstance(fault, WorkerExited)
            return MutantResult(load_failure=failure, worker_died=died, needs_worker=True)
        workers.candidate.time.longest_turn_s = 0.0
        tally = self._run_cases(request)
        unrefused = [name for name in tally.finished if name not in tally.failures]
        return MutantResult(
            failures=tally.failures,
            skipped={name: tally.skip_reasons[name] for name in unrefused if name not in tally.counted},
            passed=tuple(name for name in unrefused if name in tally.counted),
            fatal_case=tally.fatal_case,
            worker_died=tally.worker_died,
            longest_call_s=workers.candidate.time.longest_turn_s,
            needs_worker=tally.fatal_case is not None or not self._reset_candidate(),
        )

    def _load_weights(self) -> None:
        context, workload = self._context, self._context.workloads[0]
        context.findings.loads_weights = context.spec.loads_weights
        context.workers.reference.use_model(context.model_init(workload))
        checker = self._checker(workload, SuiteCase())
        oracle = replace(checker.oracle, facts=context.cache.facts[workload.id], sequence=SampleSequence())
        weights.load_if_different(replace(checker, oracle=oracle))

    def _run_cases(self, request: MutantRequest) -> _Tally:
        tally, workloads = _Tally(), self._context.workloads
        for workload in workloads:
            for name, case in request.cases.items():
                if name in tally.failures or (case.sizes and workload is not workloads[-1]):
                    continue
                try:
                    with suite.skipping_if_unfair(self._context, workload, case):
                        self._run_case(request, workload, name, case)
                    tally.counted.add(name)
                except SkipCase as reason:
                    tally.skip_reasons[name] = str(reason)
                except WorkerFault as fault:
                    if fault.role != "candidate":
                        raise
                    self._retry_if_short_of_memory(fault)
                    tally.failures[name] = Failure(status=fault.status, reason=str(fault))
                    if fault.fatal:
                        return replace(tally, fatal_case=name, worker_died=isinstance(fault, WorkerExited))
                if workload is workloads[-1]:
                    tally.finished.append(name)
        return tally

    def _retry_if_short_of_memory(self, fault: WorkerFault) -> None:
        """Unless plenty was free, the other executors may be to blame."""
        plenty = 2 * self._working_bytes + self._cache_bytes
        if fault.status is Status.OUT_OF_MEMORY and self._context.target.memory_bytes()[0] < plenty:
            self._context.sharing.retry_if_contended()

    def _run_case(self, request: MutantRequest, workload: Workload, name: str, case: SuiteCase) -> None:
        candidate, label = self._context.workers.candidate, case.model_dump_json(exclude={"calls", "guarded"})
        probe = self._probes.setdefault(label, probe_for(case))  # its identity is part of a sample's
        checker = self._checker(workload, case, upstream=name == ORIGINAL)
        context, init = self._context, self._context.model_init(workload)
        candidates_init = context.for_candidate(init)
        if case.parameters:
            if self._has_several_models:
                candidate.time.allow(DEFAULT_TIMEOUT_S)
                context.construct_models(init)
                context.note_constants()
            init, candidates_init = suite.moved_models(checker)
        if checker.oracle.models.init != init:
            key = next(reversed(self._checkers))
            checker = self._checkers[key] = replace(checker, oracle=checker.oracle.with_model(init))
        candidate.time.allow(DEFAULT_TIMEOUT_S)
        candidate.use_model(candidates_init)
        # Every mutant gets the same samples for a case. A guarded call has its own, or it could pass on
        # what a plain one left behind.
        sequence = SampleSequence(salt=f"{label} {case.guarded} {request.salt} {init.moves}")
        oracle = replace(checker.oracle, sequence=sequence, facts=self._context.cache.facts[workload.id])
        checker = replace(checker, oracle=oracle, record=oracle.new_record(), explains=request.explain)
        oracle.runner.candidate_turns = 0
        oracle.runner.updated |= set() if name == ORIGINAL else oracle.facts.updated_inputs
        for _ in range(case.calls):
            candidate.time.allow(request.call_limit_s)
            if name == ORIGINAL:
                _check_upstream(checker)
            else:
                suite.check_call(checker, case, probe)

    def _checker(self, workload: Workload, case: SuiteCase, *, upstream: bool = False) -> WorkloadChecker:
        key, kept = (workload.id, str(case.sizes), str(case.parameters), str(upstream)), self._checkers
        if (checker := kept.pop(key, None)) is None:
            while sum(2 * each.oracle.runner.input_bytes for each in kept.values()) > self._cache_bytes:
                kept.pop(next(iter(kept))).oracle.release()
            sized = resized(workload, case.sizes) if case.sizes else workload
            oracle = Oracle.open(self._context, sized, buffers="padded" if upstream else "single")
            checker = WorkloadChecker.of(oracle)
        kept[key] = checker
        return checker

    def _reset_candidate(self) -> bool:
        """Whether its worker can load another mutant."""
        candidate = self._context.workers.candidate
        candidate.time.allow(DEFAULT_TIMEOUT_S)
        try:
            candidate.reset()
        except WorkerFault:
            return False
        return True


def _check_upstream(checker: WorkloadChecker) -> None:
    expected = checker.oracle.expected(checker.oracle.next_sample(DEFAULT_INPUTS))
    if error := checker.check_upstream(expected.outputs[0], checker.call_candidate().outputs[0]).error:
        raise WorkerFault(Status.WRONG_ANSWER, error)
