"""What the reference has said about one problem, kept for its next candidates with the same seed."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from assay.checks.inputs import InputSample
from assay.judging.protocol.orders import RefereeJob
from assay.judging.referee.call_runner import Played

if TYPE_CHECKING:
    from assay.judging.referee.steps.validate_problem import Health

_MOST_BYTES = 256 << 20
_MOST_ANSWER_BYTES = _MOST_BYTES // 16


@dataclass
class Memo:
    about: tuple[object, ...]
    health: dict[str, "Health"] = field(default_factory=dict)
    """By workload."""
    _answers: dict[InputSample, Played] = field(default_factory=dict)
    _bytes: int = 0

    @classmethod
    def for_job(cls, job: RefereeJob, earlier: "Memo | None") -> "Memo":
        about = job.problem, job.options, job.secret, job.lessons.fatal_probes
        return earlier if earlier and earlier.about == about else cls(about)

    def answer(self, draw: InputSample) -> Played | None:
        return self._answers.get(draw)

    def keep(self, draw: InputSample, played: Played) -> None:
        size = sum(tensor.nbytes for tensor in played.outputs[0].values())
        if size <= _MOST_ANSWER_BYTES and self._bytes + size <= _MOST_BYTES:
            copies = {name: tensor.clone() for name, tensor in played.outputs[0].items()}
            self._answers[draw] = replace(played, outputs=[copies])
            self._bytes += size
