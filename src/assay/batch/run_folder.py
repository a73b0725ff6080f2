"""The writer's side of a run's folder."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from assay.batch import kernelbench_files
from assay.batch.plan import Plan, PlannedJob
from assay.batch.results import MANIFEST, RESULTS, Result, read_manifest
from assay.errors import LaterSchemaError, UsageError
from assay.formats.sources import is_present
from assay.formats.tensara import reader as tensara
from assay.judging.job import Job
from assay.storage.files import replace_file, writing
from assay.storage.journal import Journal
from assay.text import encodable

SUPERSEDED = "superseded.jsonl"
SOURCES = "sources"

Place = tuple[str, str, int]
Key = tuple[Place, str]


class RunFolder:
    """Holds the folder for one run. `hashes` give the hash that each place's result must have."""

    def __init__(self, path: Path, plan: Plan) -> None:
        self._path = path
        self._plan = plan
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot make the folder {path}: {error.strerror}.") from None
        _check_is_ours(path)
        self.results = Journal(path / RESULTS, Result, _key)
        self._aside: Journal[Key, Result] | None = None

    def begin(self) -> None:
        kernelbench_files.remove_kernelbench_files(self._path)
        replace_file(self._path / MANIFEST, [self._plan.manifest().model_dump_json(indent=1).encode(), b"\n"])
        self._aside = Journal(self._path / SUPERSEDED, Result, _key)

    def places(self) -> set[Place]:
        """Those that have a result, whatever its hash."""
        return {place for place, _ in (*self.results, *(self._aside or ()))}

    def result(self, key: Key) -> Result | None:
        return self.results.get(key) or (self._aside.get(key) if self._aside else None)

    def with_saved_sources(self, job: Job, texts: Sequence[str | None]) -> Job:
        """Saves the problem and the candidate that came as text, so that the verdict's command replays."""
        # Of a Tensara solution in a file, the suffix tells the language.
        is_cuda = job.problem.format == tensara.NAME and job.candidate.language == "cuda"
        names = "problem-{}.py", "candidate-{}.cu" if is_cuda else "candidate-{}.py"
        paths = [
            path if text is None else self._save(name, text.encode(errors="replace"))
            for path, name, text in zip(job.paths, names, texts, strict=True)
        ]
        return job.model_copy(update={"paths": tuple(paths)})

    def set_others_aside(self, hashes: Mapping[Place, str]) -> None:
        """From here on the folder describes this run alone, even if it is cut short.

        The other results are kept, so that one mistyped option does not cost a night's verdicts.
        """
        aside, wanted = self._aside, hashes.items()
        assert aside is not None
        aside.record(self.results[key] for key in self.results if key not in wanted)
        self.results.keep_only(wanted)
        self.results.record(aside[key] for key in wanted if key in aside and key not in self.results)
        aside.keep_only([key for key in aside if key not in wanted])
        self._close_aside()

    def finish(self, hashes: Mapping[Place, str]) -> None:
        def result_of(job: PlannedJob) -> Result | None:
            return self.results.get((job.place, hashes.get(job.place, "")))

        self.results.keep_only(hashes.items())
        kernelbench_files.write_kernelbench_files(self._path, self._plan.jobs, result_of)

    def close(self) -> None:
        with self.results:
            self._close_aside()

    def _save(self, name: str, content: bytes) -> str:
        path = self._path / SOURCES / name.format(hashlib.sha256(content).hexdigest()[:16])
        if not path.exists():
            replace_file(path, [content])
        return encodable(str(path))

    def _close_aside(self) -> None:
        aside, self._aside = self._aside, None
        if aside is not None:
            with aside, writing(aside.path):
                if not aside:
                    aside.path.unlink()


def _check_is_ours(folder: Path) -> None:
    """Results show that the folder is a run's, even if its manifest is lost. Their journal checks them."""
    has_results = _has_content(folder / RESULTS)
    remedy = "Remove that file, or choose another folder."
    try:
        manifest = read_manifest(folder, remedy) if _has_content(folder / MANIFEST) else None
    except UsageError as error:
        if has_results and not isinstance(error, LaterSchemaError):
            return
        raise
    if not (manifest or has_results) and (theirs := kernelbench_files.existing_kernelbench_files(folder)):
        raise UsageError(f"{theirs[0]} is not Assay's, and would be replaced. Choose another folder.")


def _has_content(path: Path) -> bool:
    return is_present(path) and path.stat().st_size > 0


def _key(result: Result) -> Key:
    return result.place, result.job
