"""The referee's part in an audit: one candidate after another meets the same cases, and none is timed."""

from dataclasses import dataclass, field

import torch

from assay.checks.probes import DEFAULT_INPUTS, Probe, probe_for
from assay.errors import ProblemError
from assay.judging.protocol import codec, orders
from assay.judging.protocol.orders import ORIGINAL, Failure, Screened, Showing
from assay.judging.referee.context import Court
from assay.judging.referee.errors import NoFairTest, WorkerFault
from assay.judging.referee.procedures.remembering import Memory, RememberingExaminer
from assay.judging.referee.steps import suite, validate_problem, variations
from assay.judging.referee.steps.shapes import resized
from assay.judging.referee.worker_handle import Side
from assay.problem import Workload
from assay.sandbox.channel import Channel
from assay.sandbox.process_control import ProcessGroup
from assay.suite import SuiteCase
from assay.verdict import Status

_MOST_SHELF_BYTES = 1 << 30
_SHELF_SHARE = 64
_SHELVES = 3  # answers, reruns and inputs
_WORKING_COPIES = 5  # both workers, and the referee in float32 and float64


def screen(court: Court) -> None:
    screening = _Screening(court)
    report = screening.open()
    while True:
        frame = court.manners.confer(report)
        showing = codec.parse(frame, orders.SHOWING)
        if showing.candidate is None:
            return
        if showing.newcomer is not None:
            screening.welcome(
                Side("candidate", Channel(frame.descriptors[0]), ProcessGroup(showing.newcomer))
            )
        report = screening.show(showing)


@dataclass
class _Tally:
    failures: dict[str, Failure] = field(default_factory=dict)
    excuses: dict[str, str] = field(default_factory=dict)
    counted: set[str] = field(default_factory=set)
    finished: list[str] = field(default_factory=list)
    fatal_case: str | None = None


class _Screening:
    def __init__(self, court: Court) -> None:
        self._court = court
        self._shelf_bytes = min(_MOST_SHELF_BYTES, court.target.memory_bytes()[1] // _SHELF_SHARE)
        self._memory = Memory(court, self._shelf_bytes)
        self._examiners: dict[tuple[str, ...], RememberingExaminer] = {}
        self._health: dict[str, validate_problem.Health] = {}
        self._probes: dict[str, Probe] = {}
        self._working_bytes = 0

    def open(self) -> Screened:
        court = self._court
        for workload in court.workloads:
            with court.hearing(workload):
                examiner = self._examiner(workload, SuiteCase())
                found = self._health[workload.id] = validate_problem.survey(examiner)
                if examiner.has_state:
                    raise ProblemError("The reference depends on earlier calls, so no answer can be reused.")
                tensor_bytes = examiner.table.input_bytes + sum(each.span_bytes for each in found.outputs)
                self._working_bytes = max(self._working_bytes, examiner.working_bytes())
                kept_bytes = _SHELVES * self._shelf_bytes + _WORKING_COPIES * self._working_bytes
                court.make_room(tensor_bytes, kept_bytes)
        if all(found.is_constant for found in self._health.values()):
            raise ProblemError(validate_problem.CONSTANT)
        torch.set_num_threads(1)  # the other seats have the other cores
        sizes = court.program.sizes(court.workloads[-1])
        return Screened(
            needs_worker=not self._rest(),
            sizes=sizes,
            variable_sizes=tuple(name for name in court.program.variable_sizes() if name in sizes),
            home_calls=len(court.home.trial_seeds),
        )

    def welcome(self, newcomer: Side) -> None:
        self._memory.recipes.pop(self._court.candidate, None)
        self._court.replace_candidate(newcomer)

    def show(self, showing: Showing) -> Screened:
        court = self._court
        self._memory.explain = showing.explain
        self._memory.recipes.pop(court.candidate, None)
        try:
            court.load(court.candidate, showing.candidate, showing.variant)
            court.instance(court.candidate)
        except WorkerFault as fault:
            return Screened(load_failure=Failure(status=fault.status, reason=str(fault)), needs_worker=True)
        court.candidate.longest_turn_s = 0.0
        tally = self._run_cases(showing)
        unrefused = [name for name in tally.finished if name not in tally.failures]
        return Screened(
            failures=tally.failures,
            skipped={name: tally.excuses[name] for name in unrefused if name not in tally.counted},
            passed=tuple(name for name in unrefused if name in tally.counted),
            fatal_case=tally.fatal_case,
            longest_call_s=court.candidate.longest_turn_s,
            needs_worker=tally.fatal_case is not None or not self._rest(),
        )

    def _run_cases(self, showing: Showing) -> _Tally:
        tally, workloads = _Tally(), self._court.workloads
        for workload in workloads:
            for name, case in showing.cases.items():
                if name in tally.failures or (case.sizes and workload is not workloads[-1]):
                    continue
                try:
                    self._run_case(showing, workload, name, case)
                    tally.counted.add(name)
                except NoFairTest as excuse:
                    tally.excuses[name] = str(excuse)
                except WorkerFault as fault:
                    if fault.role != "candidate":
                        raise
                    self._doubt_if_starved(fault)
                    tally.failures[name] = Failure(status=fault.status, reason=str(fault))
                    if fault.fatal:
                        tally.fatal_case = name
                        return tally
                if workload is workloads[-1]:
                    tally.finished.append(name)
        return tally

    def _doubt_if_starved(self, fault: WorkerFault) -> None:
        """Unless there was plenty of room, the other seats may be to blame."""
        plenty = 2 * self._working_bytes + self._shelf_bytes
        if fault.status is Status.OUT_OF_MEMORY and self._court.target.memory_bytes()[0] < plenty:
            self._court.doubt_company()

    def _run_case(self, showing: Showing, workload: Workload, name: str, case: SuiteCase) -> None:
        court, label = self._court, case.model_dump_json(exclude={"calls", "guarded"})
        probe = self._probes.setdefault(label, probe_for(case))  # its identity is part of a draw's
        with suite.sparing_the_problem(court, workload, name, case):
            examiner = self._examiner(workload, case, at_home=name == ORIGINAL)
            court.candidate.limit_s = court.candidate.used_s + orders.DEFAULT_TIMEOUT_S
            self._memory.make_instance(court.candidate, examiner.recipe)
            # A guarded call has draws of its own, or it could pass on what a plain one left behind.
            examiner.start(f"{label} {case.guarded} {showing.salt}")
            for _ in range(case.calls):
                court.candidate.limit_s = court.candidate.used_s + showing.call_limit_s
                if name == ORIGINAL:
                    _call_as_at_home(examiner)
                else:
                    suite.call(examiner, case, probe)

    def _examiner(self, workload: Workload, case: SuiteCase, *, at_home: bool = False) -> RememberingExaminer:
        court = self._court
        key = workload.id, str(case.sizes), str(case.parameters), str(at_home)
        if (examiner := self._examiners.pop(key, None)) is None:
            while sum(2 * each.table.input_bytes for each in self._examiners.values()) > self._shelf_bytes:
                self._examiners.pop(next(iter(self._examiners))).table.release()
            examiner = RememberingExaminer(
                court,
                resized(workload, case.sizes) if case.sizes else workload,
                self._memory,
                variations.with_moved_parameters(court) if case.parameters else court.recipe,
                "forgiving" if at_home else "single",
            )
            court.tables[:] = [each.table for each in (*self._examiners.values(), examiner)]
            if found := self._health.get(workload.id):
                examiner.is_random, examiner.stock_non_finite = found.is_random, found.non_finite
        self._examiners[key] = examiner
        return examiner

    def _rest(self) -> bool:
        """Whether the worker can load another candidate."""
        candidate = self._court.candidate
        candidate.limit_s = candidate.used_s + orders.DEFAULT_TIMEOUT_S
        try:
            candidate.rest()
        except WorkerFault:
            return False
        return True


def _call_as_at_home(examiner: RememberingExaminer) -> None:
    expected = examiner.expected(examiner.next_draw(DEFAULT_INPUTS))
    actual = examiner.table.play(examiner.court.candidate)
    if objection := examiner.home_opinion(expected.outputs[0], actual.outputs[0]).error:
        raise WorkerFault("candidate", Status.WRONG_ANSWER, objection)
