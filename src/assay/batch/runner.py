"""Feeds a plan's jobs to a scheduler, and records each verdict as it comes."""

import hashlib
import json
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from pathlib import Path

from assay.batch.plan import BadJob, Plan, PlannedJob
from assay.batch.results import Result
from assay.batch.run_folder import Place, RunFolder
from assay.batch.summary import RunSummary
from assay.batch.trace_sets import write_traces
from assay.errors import MachineError, UsageError
from assay.formats.flashinfer_trace.traces import has_traces
from assay.judging.coordinator.verdicts import is_machine_failure, machine_failure_verdict
from assay.judging.job import Job
from assay.judging.options import Options
from assay.judging.protocol.seeds import new_seed_text
from assay.judging.scheduler import Scheduler
from assay.text import encodable
from assay.verdict import CHECKS_VERSION, Note, Status, Verdict

_PROGRESS_EVERY_S = 1.0


class Runner:
    def __init__(
        self,
        plan: Plan,
        options: Options,
        seed: str | None,
        out: Path,
        progress: Callable[[RunSummary], None],
    ) -> None:
        self._plan = plan
        self._options = options
        self._seed = seed
        self._out = out
        self._progress = progress
        self._start = time.monotonic()
        self._hashes: dict[Place, str] = {}
        self._with_traces: set[Place] = set()
        self._under_way: dict[Future[Verdict], tuple[PlannedJob, Job]] = {}
        self._bad_jobs = list(plan.bad_jobs)
        self._warnings: list[Note] = []
        self._statuses: Counter[Status] = Counter()
        self._kept = self._judged = self._machine_failures = 0

    def warn(self, warning: Note) -> None:
        """Any thread may call this."""
        self._warnings.append(warning)

    def read_jobs(self) -> bool:
        """Finds the bad jobs now, and not hours into the run. False if no good one is left."""
        for planned in self._plan.jobs:
            self._read(planned, "")
        self._bad_jobs.sort(key=lambda bad: (bad.file, bad.line or 0))
        return bool(self._hashes)

    def judge(self, folder: RunFolder, scheduler: Scheduler) -> None:
        # The verdict on a GPU is not the one on a CPU, though both were asked for as `auto`.
        self._options = self._options.with_target(scheduler.target)
        for number in folder.results.damaged_lines:
            message = f"Line {number} of {folder.results.path} was cut short, and is dropped."
            self.warn(Note(id="damaged-line", message=encodable(message)))
        folder.begin(self._wanted())
        jobs = self._jobs([planned for planned in self._in_order() if not self._keep(folder, planned)])
        try:
            while True:
                self._progress(self.summary())
                for planned, job in islice(jobs, max(0, scheduler.max_in_flight - len(self._under_way))):
                    self._under_way[scheduler.submit(job)] = planned, job
                if not self._under_way:
                    break
                wait(self._under_way, _PROGRESS_EVERY_S, FIRST_COMPLETED)
                self._record_finished(folder)
        except KeyboardInterrupt:
            self._record_finished(folder)
            raise
        folder.finish(self._wanted())
        write_traces(self._out, self._traced(folder))

    def summary(self) -> RunSummary:
        seconds = time.monotonic() - self._start
        return RunSummary(
            out=encodable(str(self._out)),
            jobs=len(self._hashes),
            kept=self._kept,
            judged=self._judged,
            statuses={status: self._statuses[status] for status in Status if self._statuses[status]},
            machine_failures=self._machine_failures,
            bad_jobs=tuple(self._bad_jobs),
            warnings=tuple(self._warnings),
            seconds=round(seconds, 3),
            verdicts_per_minute=60 * self._judged / seconds if self._judged else None,
        )

    def _read(self, planned: PlannedJob, seed: str) -> Job | None:
        try:
            job = Job.from_files(planned.problem_path, planned.candidate_path, self._options, seed)
        except UsageError as error:
            self._refuse(planned, error)
            return None
        # Not `job.hashes()`, which would miss a format's other files. Defaults are left out, so that a new
        # option does not outdate every verdict.
        content = job.model_dump(
            mode="json", include={"problem", "candidate", "baseline", "suite_cases"}, exclude_defaults=True
        )
        self._hashes[planned.place] = _hash(content)
        if has_traces(job.problem):
            self._with_traces.add(planned.place)
        return job

    def _refuse(self, planned: PlannedJob, error: BaseException | None) -> None:
        self._bad_jobs.append(BadJob.at(planned.named_in, planned.line, str(error)))
        self._hashes.pop(planned.place, None)

    def _traced(self, folder: RunFolder) -> Iterator[tuple[Job, Verdict]]:
        for planned in self._in_order():
            job = self._read(planned, "") if planned.place in self._with_traces else None
            if job and (result := folder.results.get((planned.place, self._job_hash(planned.place)))):
                yield job, result

    def _job_hash(self, place: Place) -> str:
        options = self._options.model_dump(mode="json", exclude_defaults=True)
        return _hash([self._hashes[place], options, self._seed, CHECKS_VERSION])

    def _wanted(self) -> dict[Place, str]:
        return {place: self._job_hash(place) for place in self._hashes}

    def _in_order(self) -> Iterator[PlannedJob]:
        """A problem's jobs stand together, since only those that are under way at once share work."""
        for group in self._plan.by_problem().values():
            yield from (planned for planned in group if planned.place in self._hashes)

    def _keep(self, folder: RunFolder, planned: PlannedJob) -> bool:
        result = folder.results.get((planned.place, self._job_hash(planned.place)))
        if result is None or is_machine_failure(result):
            return False
        self._kept += 1
        self._statuses[result.status] += 1
        return True

    def _jobs(self, remaining: list[PlannedJob]) -> Iterator[tuple[PlannedJob, Job]]:
        """Files are read again when their turn comes, so that memory does not grow with the run."""
        problem, seed = None, ""
        for planned in remaining:
            if planned.problem != problem:  # sharing work needs a shared seed
                problem, seed = planned.problem, new_seed_text() if self._seed is None else self._seed
            if job := self._read(planned, seed):
                yield planned, job

    def _record_finished(self, folder: RunFolder) -> None:
        finished = [future for future in self._under_way if future.done()]
        for future in [future for future in finished if isinstance(future.exception(), UsageError)]:
            finished.remove(future)
            self._refuse(self._under_way.pop(future)[0], future.exception())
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
        )


def _hash(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
