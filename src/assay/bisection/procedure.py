"""A search, step by step: controls, the boundary, its confirmation, the reproducer and the stage."""

import re
from collections.abc import Sequence

from assay.bisection import cvise, searches
from assay.bisection.attempts import AttemptRunner
from assay.bisection.folder import SearchFolder
from assay.bisection.report import Attempt, Boundary, Reproducer, SearchStatus
from assay.bisection.runner import search_paths
from assay.bisection.source.reading import SplitSource
from assay.bisection.stages import stage_of
from assay.storage.files import writing
from assay.text import counted

_NEAR_THE_LIMIT = 0.5
_DESCRIPTIONS = {
    "complete": "builds it",
    "timeout": "runs out of time",
    "out_of_memory": "runs out of memory",
    "crash": "crashes",
    "error": "gives an error",
    "invalid_prefix": "gives an error",
}


class SearchEnded(Exception):
    def __init__(self, status: SearchStatus, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Search:
    def __init__(self, source: SplitSource, attempts: AttemptRunner, folder: SearchFolder) -> None:
        self._source = source
        self._attempts = attempts
        self._folder = folder
        self._definitions = source.outline.definitions
        self._prefixes: dict[int, Attempt] = {}

    def run(self, repeats: int, reduce: bool) -> str:
        """Returns a sentence about what was found. Raises SearchEnded for any other result."""
        original = self._controls()
        completed, failing = searches.first_failing(len(self._definitions), self._fails)
        if not failing:
            reason = f"The candidate {_describe(original)} without any definition too"
            raise SearchEnded("inconclusive", f"{reason}, so its command is at fault.")
        last = self._definitions[failing - 1]
        boundary = Boundary(
            completed_prefix=completed, first_failing_prefix=failing, definition=last.name, line=last.line
        )
        self._folder.update(boundary=boundary)
        self._confirm(completed, failing, repeats)
        kept = list(range(failing))
        self._write(kept, original, minimal=False)
        if reduce:
            for smaller in searches.reductions(self._definitions, failing, self._still_fails):
                self._write(kept := smaller, original, minimal=False)
            self._write(kept, original, minimal=True)
        self._folder.update(stage=stage_of(self._attempts, kept))
        place = f"{last.name}, definition {failing} of {len(self._definitions)}, at line {last.line}"
        return f"From {place}, the candidate {_describe(original)}."

    def _controls(self) -> Attempt:
        attempts, whole = self._attempts, range(len(self._definitions))
        control = attempts.run("control", "accepted", whole) if "accepted" in attempts.commands else None
        if control and control.outcome != "complete":
            reason = f"The accepted command must build the whole file, but it {_describe(control)}."
            raise SearchEnded("control_failed", reason)
        original = attempts.run("control", "candidate", whole)
        if original.outcome == "complete":
            pinned = [each.id for each in self._folder.report.dependencies if each.pinned]
            given = f", given the accepted command's {', '.join(pinned[:5])}" if pinned else ""
            raise SearchEnded(
                "not_reproduced", f"Not reproduced: the candidate builds the whole file{given}."
            )
        attempts.original = original
        self._folder.update(reproduced=True, failure=original.outcome)
        if unpinned := [each for each in self._folder.report.dependencies if not each.pinned]:
            files = counted(len(unpinned), "file")
            message = f"Besides their tools, the commands differ in {files}. --pin rules one out."
            self._folder.warn("dependencies-differ", message)
        return original

    def _fails(self, length: int) -> bool | None:
        attempt = self._prefixes[length] = self._attempts.run("search", "candidate", range(length))
        return self._attempts.fails(attempt)

    def _confirm(self, completed: int | None, failing: int, repeats: int) -> None:
        attempts, report = self._attempts, self._folder.report
        for length in [failing, *([] if completed is None else [completed])] * repeats:
            again = attempts.run("repeat", "candidate", range(length))
            if not (attempts.reproduces(again) if length == failing else again.outcome == "complete"):
                before = "failed" if length == failing else "completed"
                reason = f"Flaky: on the prefix of {length} the candidate {before}"
                raise SearchEnded("flaky", f"{reason}, and now it {_describe(again)}.")
        if not attempts.accepted_builds("boundary", range(failing)):
            reason = (
                f"The accepted command does not build the first {counted(failing, 'definition')} either, "
                "so they prove nothing. A command that only compiles, as with -c, takes more prefixes."
            )
            raise SearchEnded("inconclusive", reason)
        if completed != failing - 1:
            message = (
                f"The prefixes just before it fail in another way, so the cause may be any definition from "
                f"{(completed or 0) + 1} to {failing}. The reproducer holds it."
            )
            self._folder.warn("wide-boundary", message)
        if completed is not None:
            spent = self._prefixes[completed]
            shares = {
                "timeout": spent.seconds / report.timeout_seconds,
                "out_of_memory": spent.peak_memory_bytes / report.memory_bytes,
            }
            if (share := shares.get(str(report.failure), 0)) > _NEAR_THE_LIMIT:
                message = f"The prefix before it takes {share:.0%} of the limit, so the cost may be spread."
                self._folder.warn("gradual", message)

    def _still_fails(self, kept: Sequence[int]) -> bool:
        if not self._attempts.accepted_builds("reduce", kept):
            return False
        attempt = self._attempts.run("reduce", "candidate", kept)
        # A compiler goes on after an error, and may then stall on a file that is no longer valid.
        had_error = attempt.message and not (self._attempts.original and self._attempts.original.message)
        return self._attempts.reproduces(attempt) and not had_error

    def _write(self, kept: Sequence[int], original: Attempt, *, minimal: bool) -> None:
        folder, name = self._folder, "reproducer" + re.sub(r"[^\w.+]", "_", self._source.path.suffix)
        script = cvise.script(
            name, folder.report, self._attempts.commands, original, search_paths(self._source)
        )
        folder.write(name, self._source.outline.render(kept).lstrip("\n"))
        with writing(path := folder.write(cvise.NAME, script)):
            path.chmod(0o755)
        numbers = tuple(position + 1 for position in kept)
        folder.update(
            reproducer=Reproducer(file=name, test_script=cvise.NAME, definitions=numbers, minimal=minimal)
        )


def _describe(attempt: Attempt) -> str:
    is_error = attempt.outcome in ("error", "invalid_prefix") and attempt.message
    return _DESCRIPTIONS[attempt.outcome] + (f" ({attempt.message})" if is_error else "")
