"""Decides when an attempt is made again, and what the next one does differently."""

import time
from collections.abc import Callable
from typing import TypeVar

from assay.errors import MachineError
from assay.judging.coordinator.attempt import Evaluation
from assay.judging.protocol.referee import Finished, Retry, RetryState
from assay.targets.lease import SLOTS
from assay.verdict import Status

_MOST_ATTEMPTS = 100
_PAUSES_AFTER_FAILURE_S = (0.2, 1.0)
_GIVEN_UP = {
    "fatal_probe": "The reference crashes on a probe.",
    "needs_slots": "It cannot reserve the memory that it needs.",
    "contended": "Other verdicts disturb it.",
    "gpu_was_busy": "Another process keeps the GPU busy.",
    "gpu_is_shared": "Another process keeps the GPU busy.",
}

Value = TypeVar("Value")


class RetryPolicy:
    def __init__(self, state: RetryState | None = None, *, for_audit: bool = False) -> None:
        """An audit has two differences.

        It takes more of the device by degrees, since to be alone it must wait for other problems' whole
        audits. And a trusted process that fails there is simply replaced, since no verdict is at stake.
        """
        self.state = state or RetryState()
        self.attempts = 0
        self._for_audit = for_audit

    def run(
        self, attempt: Callable[[RetryState], Value | Evaluation | Retry], *, alone: bool = False
    ) -> Value | Evaluation:
        """Tries again while each attempt learns something new, and twice after a failure of the machine."""
        pauses_s = list(_PAUSES_AFTER_FAILURE_S)
        for _ in range(_MOST_ATTEMPTS):
            self.attempts += 1
            before = self.state, alone
            try:
                result = attempt(self.state.model_copy(update={"slots": SLOTS}) if alone else self.state)
            except (MachineError, OSError) as error:
                result = Evaluation.unjudgeable(str(error), machine_failed=True)
            if isinstance(result, Evaluation) and self._wants_more_slots(result.outcome):
                result = Retry(cause="contended")
            if isinstance(result, Retry):
                # To run alone stops all others for a whole verdict, so more memory is tried first.
                if result.cause == "lacks_memory" and (self.state.doubles_memory or self._for_audit):
                    result = Retry(cause="contended")
                alone |= result.cause == "contended" and not self._for_audit
                self.state = self.state.model_copy(update=self._changes(result))
                if (self.state, alone) == before:
                    return Evaluation.unjudgeable(_GIVEN_UP.get(result.cause, "It starts again without end."))
            elif isinstance(result, Evaluation) and pauses_s and self._may_pass(result.outcome):
                time.sleep(pauses_s.pop(0))
            else:
                return result
        return Evaluation.unjudgeable(f"The problem still fails after {_MOST_ATTEMPTS} attempts.")

    def _changes(self, retry: Retry) -> dict[str, object]:
        state = self.state
        match retry.cause:
            case "fatal_probe":
                return {"fatal_probes": tuple(dict.fromkeys((*state.fatal_probes, retry.probe)))}
            case "needs_slots":
                return {"slots": max(state.slots, retry.slots)}
            case "lacks_memory":
                return {"doubles_memory": True}
            case "gpu_was_busy":
                return {"gpu_busy_at": state.gpu_busy_at or time.monotonic()}
            case "gpu_is_shared":
                return {"gpu_is_shared": True}
            case "compiles":
                return {"compiles": True}
            case "waited_for_another":
                return {"has_waited_for_another": True}
            case "used_processes":
                return {"has_new_processes": True}
            case "contended":
                return {"slots": min(SLOTS, max(2 * state.slots, SLOTS // 4))} if self._for_audit else {}

    def _wants_more_slots(self, outcome: Finished) -> bool:
        return self._for_audit and outcome.suspect == "out_of_memory" and self.state.slots < SLOTS

    def _may_pass(self, outcome: Finished) -> bool:
        if self._for_audit and outcome.suspect:
            return True
        return outcome.machine_failed and outcome.status is Status.UNJUDGEABLE
