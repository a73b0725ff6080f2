"""`assay.Client`: a Judge whose work is done by `assay serve`."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from assay.backports import Unpack
from assay.errors import UsageError
from assay.formats import open_candidate
from assay.formats.cfunction import library
from assay.formats.documents import validate
from assay.formats.flashinfer_trace import traces
from assay.judging.coordinator.verdicts import unreadable_candidate_verdict
from assay.judging.job import FilePath, Job
from assay.judging.options import Choices, Options
from assay.judging.scheduler import JobHandle
from assay.remote.connection import Connection, checked_address
from assay.remote.protocol import MOST_SOURCE_BYTES, NAME, Candidate, SubmitRequest
from assay.text import encodable
from assay.training.judge import FILE_NAME_AS_CANDIDATE, Judge, Pair, is_file_name
from assay.verdict import Verdict


class Client(Judge):
    """Wherever it takes a problem, it also takes the name of one that the server lists."""

    def __init__(self, url: str, *, key: str | None = None, **choices: Unpack[Choices]) -> None:
        """`key` defaults to the variable ASSAY_API_KEY. It connects with the first batch."""
        checked_address(url)
        super().__init__(**choices)
        self._url, self._key = url, key

    def judge(
        self,
        problem: FilePath,
        candidate: FilePath,
        *,
        seed: str | None = None,
        trace: FilePath | None = None,
        progress: Callable[[str], None] | None = None,
        **choices: Unpack[Choices],
    ) -> Verdict:
        """As `assay.judge`, for files."""
        options = self._options(choices)
        if _is_listed(name := os.fspath(problem)) and not os.path.lexists(name):
            if trace is not None:
                raise UsageError("A trace needs the problem's files, and not its name.")
            return self._judge_one(
                _listed_request(name, _read_candidate(Path(candidate)), options, seed), progress
            )
        job = Job.from_files(problem, candidate, options, seed)
        return traces.traced(trace, job.problem, job.candidate, lambda: self._judge_one(job, progress))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Client, self._url, key=self._key, **self._choices), ()

    def _open(self) -> Connection:
        return Connection(self._url, self._key, self._target)

    def _read(self, number: int, pair: Pair, options: Options, seed: str | None, own_seed: str) -> Any:
        problem, text = pair[0], encodable(pair[1])
        if isinstance(problem, Path) or not _is_listed(problem):
            return super()._read(number, pair, options, seed, own_seed)
        if is_file_name(text):
            return unreadable_candidate_verdict(
                text, FILE_NAME_AS_CANDIDATE.format(text.strip()), options, {}
            )
        if len(text.encode()) > MOST_SOURCE_BYTES:
            reason = f"The candidate is larger than {MOST_SOURCE_BYTES >> 20} MiB."
            return unreadable_candidate_verdict(text, reason, options, {})
        return _listed_request(problem, Candidate(text=text), options, seed)

    def _judge_one(self, work: Job | SubmitRequest, progress: Callable[[str], None] | None) -> Verdict:
        connection = self._started()
        assert isinstance(connection, Connection)
        future = connection.submit(work, handle=JobHandle(progress=progress or (lambda _: None)))
        try:
            return future.result()
        except CancelledError:
            raise UsageError("This Client was closed before the verdict.") from None
        finally:
            future.cancel()


def _is_listed(name: str) -> bool:
    return bool(NAME.fullmatch(name)) and library.find(name) is None


def _listed_request(problem: str, candidate: Candidate, options: Options, seed: str | None) -> SubmitRequest:
    if seed is not None or options != Options(target=options.target):
        raise UsageError(
            f"{problem} is taken for the name of a listed problem, which has its own options and seeds."
        )
    return SubmitRequest(problem=problem, candidates=[candidate])


def _read_candidate(path: Path) -> Candidate:
    source = open_candidate(path).with_all_files()
    fields = {"name": source.name[-200:], "text": source.text, "files": source.companions}
    return validate(Candidate, fields, str(path))
