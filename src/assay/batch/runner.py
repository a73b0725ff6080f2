"""Feeds a plan's jobs to a scheduler, and records each verdict as it comes."""

import json
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import chain
from pathlib import Path

from assay.batch.job_reader import JobReader, extra_of, inline_sources
from assay.batch.plan import Plan, PlannedJob
from assay.batch.results import Result
from assay.batch.run_folder import Place, RunFolder
from assay.batch.summary import RunSummary
from assay.batch.trace_sets import write_traces
from assay.errors import MachineError, UsageError
from assay.judging.coordinator.verdicts import is_machine_failure, machine_failure_verdict
from assay.judging.job import Job
from assay.judging.options import Choices
from assay.judging.protocol.seeds import new_seed_text
from assay.judging.scheduler import Scheduler
from assay.text import encodable
from assay.verdict import Note, Status, Verdict

_STEP_S = 0.4
"""Reading files and waiting take turns, so that the verdicts' threads get the interpreter too."""


class Runner:
    def __init__(
        self,
        plan: Plan,
        choices: Choices,
        seed: str | None,
        out: Path,
        progress: Callable[[RunSummary], None],
        *,
        is_remote: bool = False,
    ) -> None:
        self._plan = plan
        self._target = ""
        self._out = out
        self._progress = progress
        self._start = time.monotonic()
        self._reader = JobReader(plan, choices, seed, is_remote=is_remote)
        self._unchecked = deque(self._in_order())
        self._waiting: deque[PlannedJob] = deque()
        self._seeded_problem = "", ""
        self._under_way: dict[Future[Verdict], tuple[PlannedJob, Job]] = {}
        self._warnings = list(plan.warnings)
        self._statuses: Counter[Status] = Counter()
        self._kept = self._judged = self._machine_failures = 0

    def warn(self, warning: Note) -> None:
        """Any thread may call this."""
        self._warnings.append(warning)

    def read_jobs(self) -> bool:
        """Finds the bad jobs of a short run before it starts. False if no good one is left."""
        unread = deque(self._plan.jobs)
        while unread:
            for planned in _for_a_while(unread, 2 * _STEP_S):
                self._reader.check(planned)
            if unread and self._reader.identities:
                break
            self._progress(self.summary())
        self._reader.check_constants()
        return bool(self._reader.identities)

    def judge(self, folder: RunFolder, scheduler: Scheduler) -> None:
        self._target = scheduler.target
        for number in folder.results.damaged_lines:
            message = f"Line {number} of {folder.results.path} was cut short, and is dropped."
            self.warn(Note(id="damaged-line", message=encodable(message)))
        folder.begin()
        judged = folder.places()  # the others need a verdict whatever their files hold, so they go first
        self._unchecked = deque(sorted(self._unchecked, key=lambda planned: planned.place in judged))
        try:
            while self._unchecked or self._waiting or self._under_way:
                if self._unchecked:
                    self._check_more(folder)
                self._progress(self.summary())
                self._submit(folder, scheduler)
                wait(self._under_way, _STEP_S, FIRST_COMPLETED)
                self._record_finished(folder)
        except KeyboardInterrupt:
            self._record_finished(folder)
            raise
        self._progress(self.summary())
        folder.finish(self._wanted())
        write_traces(self._out, self._traced(folder))

    def summary(self) -> RunSummary:
        seconds = time.monotonic() - self._start
        return RunSummary(
            out=encodable(str(self._out)),
            jobs=len(self._plan.jobs) - len(self._reader.refused),
            kept=self._kept,
            judged=self._judged,
            statuses={status: self._statuses[status] for status in Status if self._statuses[status]},
            machine_failures=self._machine_failures,
            bad_jobs=tuple(sorted(self._reader.bad_jobs, key=lambda bad: (bad.file, bad.line or 0))),
            warnings=tuple(self._warnings),
            seconds=round(seconds, 3),
            verdicts_per_minute=60 * self._judged / seconds if self._judged else None,
        )

    def _check_more(self, folder: RunFolder) -> None:
        """It runs far ahead of the verdicts, so that a bad job shows now, and not hours into the run."""
        relabelled = []
        for planned in filter(self._reader.check, _for_a_while(self._unchecked, _STEP_S)):
            if not (result := self._keep(folder, planned)):
                self._waiting.append(planned)
            elif json.dumps(extra := extra_of(planned)) != json.dumps(result.extra):  # 1 is not true
                relabelled.append(result.model_copy(update={"extra": extra}))
        if relabelled:
            folder.results.record(relabelled)
        if not self._unchecked:
            folder.set_others_aside(self._wanted())

    def _submit(self, folder: RunFolder, scheduler: Scheduler) -> None:
        """Files are read again when their turn comes, so that memory does not grow with the run."""
        while self._waiting and len(self._under_way) < scheduler.max_in_flight:
            planned = self._waiting.popleft()
            if planned.problem != self._seeded_problem[0]:  # sharing work needs a shared seed
                self._seeded_problem = planned.problem, new_seed_text()
            if job := self._reader.read(planned, self._seeded_problem[1], self._target):
                job = folder.with_saved_sources(job, inline_sources(planned))
                self._under_way[scheduler.submit(job)] = planned, job

    def _traced(self, folder: RunFolder) -> Iterator[tuple[Job, Verdict]]:
        for planned in self._in_order():
            is_traced = planned.place in self._reader.with_traces and planned.place in self._reader.identities
            job = self._reader.read(planned, "", self._target) if is_traced else None
            if job and (result := folder.results.get((planned.place, self._job_hash(planned.place)))):
                yield job, result

    def _job_hash(self, place: Place) -> str:
        return self._reader.job_hash(place, self._target)

    def _wanted(self) -> dict[Place, str]:
        places = (planned.place for planned in self._plan.jobs)
        return {place: self._job_hash(place) for place in places if place in self._reader.identities}

    def _in_order(self) -> Iterator[PlannedJob]:
        """A problem's jobs stand together, since only those that are under way at once share work."""
        return chain.from_iterable(self._plan.by_problem().values())

    def _keep(self, folder: RunFolder, planned: PlannedJob) -> Result | None:
        result = folder.result((planned.place, self._job_hash(planned.place)))
        if result is None or is_machine_failure(result):
            return None
        self._kept += 1
        self._statuses[result.status] += 1
        return result

    def _record_finished(self, folder: RunFolder) -> None:
        finished = [future for future in self._under_way if future.done()]
        for future in [future for future in finished if isinstance(future.exception(), UsageError)]:
            finished.remove(future)
            self._reader.refuse(self._under_way.pop(future)[0], future.exception())
        fatal = {
            future: error for future in finished if isinstance(error := future.exception(), MachineError)
        }
        results = [self._result(future) for future in finished if future not in fatal]
        if results:
            folder.results.record(results)
        for future in finished:
            del self._under_way[future]
        self._judged += len(results)
        self._machine_failures += sum(map(is_machine_failure, results))
        self._statuses.update(result.status for result in results)
        for error in fatal.values():
            raise error

    def _result(self, future: Future[Verdict]) -> Result:
        planned, job = self._under_way[future]
        if error := future.exception():  # whatever it was, it must cost no other job its verdict
            trace = encodable("".join(traceback.format_exception(error)))
            verdict = machine_failure_verdict(job, f"The judge failed with {type(error).__name__}.", trace)
        else:
            verdict = future.result()
        return Result(
            **dict(verdict),
            problem=planned.problem,
            candidate=planned.candidate,
            repeat=planned.repeat,
            job=self._job_hash(planned.place),
            extra=extra_of(planned),
        )


def _for_a_while(jobs: deque[PlannedJob], seconds: float) -> Iterator[PlannedJob]:
    deadline = time.monotonic() + seconds
    while jobs and time.monotonic() < deadline:
        yield jobs.popleft()
