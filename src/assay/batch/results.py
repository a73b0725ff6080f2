"""A run's folder: what it holds, and how to read it."""

from pathlib import Path

from pydantic import JsonValue, ValidationError

from assay.errors import LaterSchemaError, UsageError
from assay.verdict import Part, Verdict, Versioned

RESULTS = "results.jsonl"
MANIFEST = "run.json"
_REWRITE = (
    "Repeat the `assay run` command, which keeps the verdicts and writes this file anew. "
    "Or remove the file, and the report will not count missing samples."
)


class Result(Verdict):
    """One line of results.jsonl."""

    problem: str
    candidate: str
    repeat: int = 0
    """How many earlier jobs have the same two names."""
    job: str = ""
    """A hash of all that the verdict depends on: the files, the options and the checks."""
    extra: dict[str, JsonValue] = {}
    """The job's own keys."""

    @property
    def place(self) -> tuple[str, str, int]:
        return self.problem, self.candidate, self.repeat


class PlannedProblem(Part):
    problem: str
    candidates: tuple[str, ...]
    """In the order of their samples. A problem of a KernelBench level may have none."""
    labels: tuple[dict[str, JsonValue], ...] = ()
    """For each candidate, its job's own keys with short values. A problem without any has one entry."""


class RunManifest(Versioned):
    """What a run set out to judge, so that scores can count what is missing."""

    problems: tuple[PlannedProblem, ...]


def read_results(folder: Path) -> list[Result]:
    """The latest result of each job. A run may be going on, so a torn last line is passed over."""
    path = folder / RESULTS
    latest: dict[tuple[str, str, int], Result] = {}
    try:
        with path.open(encoding="utf-8", errors="surrogateescape") as file:
            for number, line in enumerate(file, 1):
                try:
                    if text := line.removeprefix("\ufeff").strip():
                        result = Result.model_validate_json(text)
                        latest[result.place] = result
                except ValidationError as error:
                    if line.endswith("\n"):
                        remedy = "Remove that line. The same `assay run` command then judges its job again."
                        raise _refusal(f"{path}:{number}", "is not a verdict", error, remedy) from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    return list(latest.values())


def read_manifest(folder: Path, remedy: str = _REWRITE) -> RunManifest | None:
    path = folder / MANIFEST
    try:
        return RunManifest.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except ValidationError as error:
        raise _refusal(str(path), "does not describe a run", error, remedy) from None


def _refusal(where: str, what: str, error: ValidationError, remedy: str) -> UsageError:
    fault = error.errors()[0]
    if fault["loc"] == ("schema",) and isinstance(version := fault["input"], int) and version > 1:
        return LaterSchemaError.of(where, version, 1)
    if fault["type"] == "json_invalid" and not fault["input"].strip():
        return UsageError(f"{where} is empty. {remedy}")
    cause = ": ".join([*map(str, fault["loc"][:3]), fault["msg"]])
    return UsageError(f"{where} {what}: {cause}. {remedy}")
