"""The coordinator's part in a screening: hands the referee candidates, and new workers for those that end."""

from contextlib import suppress
from dataclasses import replace

from assay.errors import MachineError, ProblemError
from assay.judging.coordinator.attempt import LAST_WORDS_S, Attempt, cause_of_death
from assay.judging.coordinator.build_service import BuildService
from assay.judging.coordinator.case import Case
from assay.judging.coordinator.executor import Executor
from assay.judging.coordinator.launching import launch_worker
from assay.judging.protocol import codec, orders
from assay.judging.protocol.orders import Failure, Outcome, Screened, Showing
from assay.sandbox.channel import ChannelError
from assay.targets.lease import SLOTS

_MOST_FAILURES = 3


class Screener(Attempt):
    """For one problem. Raises ProblemError or MachineError where the trusted processes keep failing."""

    def __init__(self, case: Case, seat: Executor, desk: BuildService) -> None:
        """`desk` has the builds of the case's own candidate, which the first worker loads."""
        super().__init__(case, seat, desk, lambda _: None)
        self._first_desk = desk
        self._opening: Screened | None = None
        self._needs_worker = False
        self._failures = 0
        self.worker_is_used = False
        """Whether an earlier showing may have damaged the worker of the latest."""
        self._showings_of_worker = 0

    def describe(self) -> Screened:
        while self._opening is None:
            self._desk = self._first_desk
            referee = self._seat.man(self._case.problem, self._roles, None)
            self._brief(referee)
            report = self._serve(referee)
            if isinstance(report, Screened):
                self._opening, self._needs_worker, self._showings_of_worker = report, report.needs_worker, 0
            else:
                self._recover(report)
        return self._opening

    def show(self, showing: Showing, desk: BuildService, *, fresh: bool) -> Screened:
        while True:
            self.describe()
            self._desk = desk
            report = self._exchange(
                showing, renew=self._needs_worker or (fresh and self._showings_of_worker > 0)
            )
            if isinstance(report, Screened):
                self._failures, self._needs_worker = 0, report.needs_worker
                return self._with_cause_of_death(report) if report.needs_worker else report
            self._recover(report)

    def close(self) -> None:
        if self._opening is not None:
            self._opening = None
            report = self._exchange(Showing(), renew=False)
            self._clear(report if isinstance(report, Outcome) else None)

    def _exchange(self, showing: Showing, *, renew: bool) -> Outcome | Screened:
        seat, descriptors = self._seat, []
        assert seat.referee
        if renew:
            seat.workers.pop("candidate").end()
            worker = seat.workers["candidate"] = launch_worker(seat.cache_dir, seat.gpu)
            assert worker.line
            showing, descriptors = (
                showing.model_copy(update={"newcomer": worker.process.group}),
                [worker.line],
            )
            self._showings_of_worker = 0
        self.worker_is_used = self._showings_of_worker > 0
        self._showings_of_worker += 1
        with suppress(ChannelError):  # its end shows when it should answer
            codec.send(seat.referee.home, showing, [line.fileno() for line in descriptors])
        seat.workers["candidate"].drop_line()
        return self._serve(seat.referee)

    def _with_cause_of_death(self, report: Screened) -> Screened:
        """Ends the worker at once, since a kernel of its may still be running."""
        failure = report.load_failure or report.failures.get(report.fatal_case or "")
        vanished = failure is not None and failure.reason == orders.VANISHED
        ending = self._seat.workers["candidate"].process.end(grace_s=LAST_WORDS_S if vanished else 0)
        if not vanished:
            return report
        status, reason = cause_of_death(ending)
        failure = Failure(status=status, reason=reason)
        if report.fatal_case is None:
            return report.model_copy(update={"load_failure": failure})
        return report.model_copy(update={"failures": {**report.failures, report.fatal_case: failure}})

    def _recover(self, report: Outcome) -> None:
        outcome, lessons = self._explained(report), self._case.lessons
        self._opening = None
        self._clear(outcome)
        if outcome.fatal_probe and outcome.fatal_probe not in lessons.fatal_probes:
            lessons = lessons.model_copy(
                update={"fatal_probes": (*lessons.fatal_probes, outcome.fatal_probe)}
            )
        elif outcome.needs_slots:
            lessons = lessons.model_copy(update={"slots": outcome.needs_slots})
        elif outcome.crowded or outcome.suspect == "out_of_memory":
            # By degrees, since to be alone it must wait for the other seats' whole problems.
            slots = min(SLOTS, max(2 * lessons.slots, SLOTS // 4))
            lessons = lessons.model_copy(update={"slots": slots})
        if lessons == self._case.lessons:
            self._failures += 1
            if self._failures == _MOST_FAILURES or not outcome.suspect:
                self._failures = 0
                raise (MachineError if outcome.machine_failed else ProblemError)(outcome.reason)
        self._case = replace(self._case, lessons=lessons)
