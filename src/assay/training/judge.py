"""`assay.Judge`: batches of source text, over executors that stay warm between them."""

import asyncio
import atexit
import functools
import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from typing_extensions import Self

from assay.backports import Unpack
from assay.batch.machines import open_scheduler
from assay.errors import UsageError
from assay.formats.completions import Completion, candidate_in
from assay.judging.coordinator.verdicts import unreadable_candidate_verdict
from assay.judging.job import Job
from assay.judging.options import Choices, Options
from assay.judging.protocol.seeds import new_seed_text
from assay.judging.scheduler import Scheduler
from assay.training.grades import NO_SOURCE_RULES, Grade, RewardFunction, log_masked, reward_of
from assay.verdict import Verdict

Pair = tuple[str | Path, str]
"""A problem as source text or a Path, and the source text of a candidate."""
Answer = tuple[str | Path, Completion]
"""A problem, and what a model wrote for it."""

FILE_NAME_AS_CANDIDATE = (
    "The candidate {!r:.200} is a file's name, and source text is expected. "
    "Give pathlib.Path(name).read_text(), or judge files with assay.judge."
)
_FILE_NAME = re.compile(r"[\w ./~+@-]+\.(?:py|py\.txt|c|cc|cpp|cu|s|S|json|ya?ml)")


class Judge:
    """Judges source text until it is closed. Threads and tasks may share one.

    Its processes start with the first batch, so it can be made at import time, and pickled.
    """

    def __init__(
        self, *, workers: int | None = None, gpu: int | None = None, **choices: Unpack[Choices]
    ) -> None:
        """`choices` are the options of `assay.judge`. Raises UsageError for a wrong one."""
        for name, value, least in (("workers", workers, 1), ("gpu", gpu, 0)):
            if value is not None and (type(value) is not int or value < least):
                raise UsageError(f"{name} must be a whole number from {least} up, not {value!r}.")
        self.rules = Options.of(**choices).rules
        self._choices = choices
        self._target = choices.get("target", "auto")
        if gpu is not None and self._target not in ("auto", "cuda"):
            raise UsageError(f"gpu={gpu} asks for a GPU, and the target is {self._target}. Leave one out.")
        self._workers, self._gpu = workers, gpu
        self._lock = threading.Lock()
        self._scheduler: Scheduler | None = None
        self._owner: int | None = None
        self._closed = False
        self._seed = new_seed_text()

    def batch(
        self, pairs: Iterable[Pair], *, seed: str | None = None, **choices: Unpack[Choices]
    ) -> list[Verdict]:
        """A verdict for each (problem, candidate), in order. `choices` hold for this batch alone.

        Whatever a candidate's text is, it gets a verdict. Raises UsageError, before anything is judged,
        for a problem in no known format, and MachineError if the target cannot be used here.
        """
        options = self._options(choices)
        with self._submitted(self._started(), pairs, options, seed) as futures:
            return _verdicts(futures)

    async def abatch(
        self, pairs: Iterable[Pair], *, seed: str | None = None, **choices: Unpack[Choices]
    ) -> list[Verdict]:
        """As `batch`. Cancelling it withdraws the jobs that have not started."""
        options = self._options(choices)
        scheduler = await asyncio.to_thread(self._started)
        with self._submitted(scheduler, pairs, options, seed) as futures:
            # A job that close() cancels must not look as if this task had been cancelled.
            await asyncio.gather(*map(asyncio.wrap_future, futures), return_exceptions=True)
            return _verdicts(futures)

    def grade(
        self,
        answers: Iterable[Answer],
        *,
        reward: RewardFunction | None = None,
        seed: str | None = None,
        **choices: Unpack[Choices],
    ) -> list[Grade]:
        """The verdict, reward and feedback of each (problem, completion), in order. Otherwise as `batch`.

        `reward` turns a verdict into a number, by default as `assay.Reward` does. The same code for the same
        problem is judged once, so that noise gives no copy an advantage over another.
        """
        pairs = self._pairs_to_grade(answers, reward, choices)
        return _grades(pairs, self.batch(dict.fromkeys(pairs), seed=seed, **choices), reward)

    async def agrade(
        self,
        answers: Iterable[Answer],
        *,
        reward: RewardFunction | None = None,
        seed: str | None = None,
        **choices: Unpack[Choices],
    ) -> list[Grade]:
        """As `grade`. Cancelling it withdraws the jobs that have not started."""
        pairs = self._pairs_to_grade(answers, reward, choices)
        return _grades(pairs, await self.abatch(dict.fromkeys(pairs), seed=seed, **choices), reward)

    def close(self) -> None:
        """Cancels what is unfinished, and ends the workers."""
        with self._lock:
            scheduler, self._scheduler, self._closed = self._scheduler, None, True
        atexit.unregister(self.close)
        if scheduler and self._owner == os.getpid():
            scheduler.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Judge, workers=self._workers, gpu=self._gpu, **self._choices), ()

    def _options(self, choices: Choices) -> Options:
        if choices.get("target", self._target) != self._target:
            raise UsageError(f"A Judge keeps its target, and this one's is {self._target}.")
        return Options.of(**(self._choices | choices))

    def _pairs_to_grade(
        self, answers: Iterable[Answer], reward: RewardFunction | None, choices: Choices
    ) -> list[Pair]:
        if self._options(choices).rules != "strict":
            raise UsageError(NO_SOURCE_RULES)
        if reward is not None and not callable(reward):
            raise UsageError(f"reward must be a function from a verdict to a number, not {reward!r:.80}.")
        pairs = []
        for number, answer in enumerate(answers):
            if not (
                isinstance(answer, tuple | list) and len(answer) == 2 and isinstance(answer[0], str | Path)
            ):
                raise UsageError(f"Item {number} must be (problem, completion), not {answer!r:.80}.")
            pairs.append((answer[0], candidate_in(answer[1])))
        return pairs

    def _started(self) -> Scheduler:
        if self._owner not in (None, os.getpid()):
            raise UsageError("This Judge was started before the process forked. Make another one here.")
        with self._lock:
            self._check_open()
            if self._scheduler is None:
                self._scheduler, self._owner = self._open(), os.getpid()
                atexit.register(self.close)
            return self._scheduler

    def _open(self) -> Scheduler:
        return open_scheduler(self._target, self._workers, gpu=self._gpu)

    def _check_open(self) -> None:
        if self._closed:
            raise UsageError("This Judge is closed.")

    @contextmanager
    def _submitted(
        self, scheduler: Scheduler, pairs: Iterable[Pair], options: Options, seed: str | None
    ) -> Iterator[list[Future[Verdict]]]:
        # Jobs with one seed share the reference's work, so calls that arrive together get the same one.
        own_seed = self._seed
        read = [
            self._read(number, _checked(number, pair), options, seed, own_seed)
            for number, pair in enumerate(pairs)
        ]
        futures: list[Future[Verdict]] = []
        try:
            with self._lock:
                self._check_open()
                futures.extend(
                    _ready(job) if isinstance(job, Verdict) else scheduler.submit(job) for job in read
                )
            yield futures
        finally:
            for future in futures:
                future.cancel()
            # Verdicts show it, so the next candidates may have been written for it.
            if (own_seed if seed is None else seed) == self._seed:
                self._seed = new_seed_text()

    def _read(
        self, number: int, pair: Pair, options: Options, seed: str | None, own_seed: str
    ) -> Job | Verdict:
        problem, candidate = pair
        try:
            if is_file_name(candidate):
                raise UsageError(FILE_NAME_AS_CANDIDATE.format(candidate.strip()))
            return Job.from_text(problem, candidate, options, own_seed if seed is None else seed)
        except UsageError as error:
            fault = str(error)
        try:
            return unreadable_candidate_verdict(
                candidate, fault, options, Job.from_text(problem, "", options).hashes()
            )
        except UsageError as error:
            is_name = isinstance(problem, str) and (is_file_name(problem) or os.path.lexists(problem))
            hint = f" {problem!r} is a file's name. Give its text, or a pathlib.Path." if is_name else ""
            raise UsageError(f"Item {number}: {error if is_file_name(candidate) else fault}{hint}") from None


def is_file_name(text: str) -> bool:
    """By its looks alone: a model's answer must not be able to ask which files exist."""
    return len(text) < 4096 and bool(_FILE_NAME.fullmatch(text.strip()))


def _checked(number: int, pair: Pair) -> Pair:
    is_two = isinstance(pair, tuple | list) and len(pair) == 2
    if not (is_two and isinstance(pair[0], str | Path) and isinstance(pair[1], str)):
        hint = " For a file, give path.read_text()." if is_two and isinstance(pair[1], Path) else ""
        raise UsageError(
            f"Item {number} must be two source texts, (problem, candidate), not {pair!r:.80}.{hint}"
        )
    return pair


def _grades(
    pairs: Sequence[Pair], of_distinct: Sequence[Verdict], reward: RewardFunction | None
) -> list[Grade]:
    found = {
        pair: Grade(pair[1], verdict, (reward or reward_of)(verdict))
        for pair, verdict in zip(dict.fromkeys(pairs), of_distinct, strict=True)
    }
    grades = [found[pair] for pair in pairs]
    log_masked(grades)
    return grades


def _ready(verdict: Verdict) -> Future[Verdict]:
    future: Future[Verdict] = Future()
    future.set_result(verdict)
    return future


def _verdicts(futures: Sequence[Future[Verdict]]) -> list[Verdict]:
    try:
        return [future.result() for future in futures]
    except CancelledError:
        raise UsageError("This Judge was closed during the batch.") from None
