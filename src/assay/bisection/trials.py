"""Makes attempts, within the budget, and keeps their record. A resumed run gets the recorded ones back."""

import time
from collections.abc import Callable, Mapping, Sequence

from assay.bisection import failures
from assay.bisection.folder import Folder
from assay.bisection.outline import Outline
from assay.bisection.report import Attempt, Role
from assay.bisection.running import Runner
from assay.bisection.toolchains import Side, Toolchain
from assay.building.cache import sha256_text
from assay.errors import MachineError
from assay.text import one_line

_CANNOT_RUN = (126, 127)


class OutOfBudget(Exception):
    pass


class Trials:
    def __init__(
        self,
        outline: Outline,
        toolchains: Mapping[Side, Toolchain],
        runner: Runner,
        folder: Folder,
        deadline: float,
        progress: Callable[[Attempt], None],
    ) -> None:
        self.outline = outline
        self.toolchains = toolchains
        self.original: Attempt | None = None
        """The candidate's failure on the whole file."""
        self._runner = runner
        self._folder = folder
        self._deadline = deadline
        self._progress = progress
        self._recorded = folder.resume()

    def reproduces(self, attempt: Attempt) -> bool:
        """An error counts only with the same message."""
        if self.original is None or attempt.outcome != self.original.outcome:
            return False
        messages = (failures.steady_parts(each.message) for each in (attempt, self.original))
        return attempt.outcome != "error" or next(messages) == next(messages)

    def accepted_builds(self, role: Role, kept: Sequence[int]) -> bool:
        """True too where there is no such toolchain."""
        return "accepted" not in self.toolchains or self.run(role, "accepted", kept).outcome == "complete"

    def run(self, role: Role, side: Side, kept: Sequence[int], flags: str = "", marker: str = "") -> Attempt:
        text, toolchain = self.outline.render(kept), self.toolchains[side]
        key = sha256_text(repr((role, side, flags, text)))[:32]
        if recorded := next((each for each in self._recorded if each.key == key), None):
            self._recorded.remove(recorded)
            return recorded
        timeout_s = self._folder.report.timeout_seconds
        limit_s = min(timeout_s, self._deadline - time.monotonic())
        if limit_s <= 0:
            raise OutOfBudget
        ran = self._runner.run(
            toolchain.with_flags(flags) if flags else toolchain.command, text, limit_s, marker
        )
        if ran.exceeded == "time" and limit_s < timeout_s:
            raise OutOfBudget
        if role == "control" and ran.status in _CANNOT_RUN:
            raise MachineError(f"The {side} command cannot run: {one_line(ran.log)[-300:]}")
        attempt = Attempt(
            id=0,
            role=role,
            side=side,
            count=len(kept),
            last=self.outline.definitions[kept[-1]].name if kept else "",
            outcome=failures.outcome_of(ran),
            seconds=round(ran.seconds, 3),
            peak_memory_bytes=ran.peak_bytes,
            message=failures.first_error(ran.log) if ran.status != 0 else "",
            marked=ran.marked.strip()[:400],
            key=key,
        )
        if self._is_invalid(attempt, kept):
            attempt = attempt.model_copy(update={"outcome": "invalid_prefix"})
        return self._record(attempt, ran.log)

    def _is_invalid(self, attempt: Attempt, kept: Sequence[int]) -> bool:
        """Whether an error comes from the cut, and not from the toolchain."""
        if attempt.role in ("control", "stage") or attempt.outcome != "error":
            return False
        if attempt.side == "accepted":
            return True
        is_alone = "accepted" not in self.toolchains
        return not self.reproduces(attempt) and (
            is_alone or (attempt.role == "search" and not self.accepted_builds("validity", kept))
        )

    def _record(self, attempt: Attempt, log: str) -> Attempt:
        earlier = self._folder.report.attempts
        attempt = attempt.model_copy(update={"id": len(earlier) + 1})
        if log:
            self._folder.write(f"logs/{attempt.id}.txt", log)
        self._folder.update(attempts=(*earlier, attempt))
        self._progress(attempt)
        return attempt
