"""Runs and records attempts within the time budget. A resumed search reuses the recorded ones."""

import time
from collections.abc import Callable, Mapping, Sequence

from assay.bisection import failures
from assay.bisection.commands.command import BuildCommand, Side
from assay.bisection.folder import SearchFolder
from assay.bisection.report import Attempt, Role
from assay.bisection.runner import CommandRunner
from assay.bisection.source.outline import Outline
from assay.building.cache import sha256_text
from assay.errors import MachineError
from assay.text import one_line

_CANNOT_RUN = (126, 127)


class OutOfBudget(Exception):
    """The search has used up its time."""


class AttemptRunner:
    def __init__(
        self,
        outline: Outline,
        commands: Mapping[Side, BuildCommand],
        runner: CommandRunner,
        folder: SearchFolder,
        deadline: float,
        progress: Callable[[Attempt], None] | None,
    ) -> None:
        self.outline = outline
        self.commands = commands
        self.original: Attempt | None = None
        """The candidate's failure on the whole file."""
        self._runner = runner
        self._folder = folder
        self._deadline = deadline
        self._progress = progress or (lambda _: None)
        self._recorded = folder.resume()

    def reproduces(self, attempt: Attempt) -> bool:
        """Whether the attempt failed as the whole file did. An error must also have the same message."""
        if self.original is None or attempt.outcome != self.original.outcome:
            return False
        messages = (failures.stable_parts(each.message) for each in (attempt, self.original))
        return attempt.outcome != "error" or next(messages) == next(messages)

    def fails(self, attempt: Attempt) -> bool | None:
        """None if it is inconclusive: the attempt neither completed nor reproduced the failure."""
        return True if self.reproduces(attempt) else False if attempt.outcome == "complete" else None

    def accepted_builds(self, role: Role, kept: Sequence[int]) -> bool:
        """Also true if there is no accepted command."""
        return "accepted" not in self.commands or self.run(role, "accepted", kept).outcome == "complete"

    def run(self, role: Role, side: Side, kept: Sequence[int], flags: str = "", marker: str = "") -> Attempt:
        text, command = self.outline.render(kept), self.commands[side]
        key = sha256_text(repr((role, side, flags, text)))[:32]
        if recorded := next((each for each in self._recorded if each.key == key), None):
            self._recorded.remove(recorded)
            return recorded
        timeout_s = self._folder.report.timeout_seconds
        limit_s = min(timeout_s, self._deadline - time.monotonic())
        if limit_s <= 0:
            raise OutOfBudget
        run = self._runner.run(command.with_flags(flags), text, limit_s, marker)
        if run.exceeded == "time" and limit_s < timeout_s:
            raise OutOfBudget
        if role == "control" and run.status in _CANNOT_RUN:
            raise MachineError(f"The {side} command cannot run: {one_line(run.log)[-300:]}")
        attempt = Attempt(
            id=0,
            role=role,
            side=side,
            count=len(kept),
            last=self.outline.definitions[kept[-1]].name if kept else "",
            outcome=failures.outcome_of(run),
            seconds=round(run.seconds, 3),
            peak_memory_bytes=run.peak_bytes,
            message=failures.first_error(run.log) if run.status != 0 else "",
            marked=run.marked.strip()[:400],
            key=key,
        )
        if self._is_invalid(attempt, kept):
            attempt = attempt.model_copy(update={"outcome": "invalid_prefix"})
        return self._record(attempt, run.log)

    def _is_invalid(self, attempt: Attempt, kept: Sequence[int]) -> bool:
        """Whether an error comes from leaving definitions out, and not from the toolchain."""
        if attempt.role in ("control", "stage") or attempt.outcome != "error":
            return False
        if attempt.side == "accepted":
            return True
        has_no_control = "accepted" not in self.commands
        return not self.reproduces(attempt) and (
            has_no_control or (attempt.role == "search" and not self.accepted_builds("validity", kept))
        )

    def _record(self, attempt: Attempt, log: str) -> Attempt:
        earlier = self._folder.report.attempts
        attempt = attempt.model_copy(update={"id": len(earlier) + 1})
        if log:
            self._folder.write(f"logs/{attempt.id}.txt", log)
        self._folder.update(attempts=(*earlier, attempt))
        self._progress(attempt)
        return attempt
