"""All that an audit has found about one target, and what follows from it."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal

from assay.mutation.generation.mutant import Mutant
from assay.mutation.journal import Control, Strengthening, Trial
from assay.mutation.targets import AuditTarget

Standing = Literal["audited", "nothing_to_mutate", "refused", "unjudgeable"]


@dataclass
class AuditResults:
    target: AuditTarget
    standing: Standing = "audited"
    reason: str = ""
    control: Control = field(default_factory=Control)
    trials: dict[Mutant, Trial] = field(default_factory=dict)
    strengthening: Strengthening = field(default_factory=Strengthening)
    kept: int = 0
    """Trials that an earlier run had made."""

    @property
    def counted(self) -> list[Mutant]:
        return [mutant for mutant, trial in self.trials.items() if trial.state == "tried"]

    @property
    def cases_at_own_sizes(self) -> list[str]:
        """Or at those that the problem declares variable."""
        control = self.control
        return [name for name, case in control.cases.items() if control.has_variable_sizes or not case.sizes]

    def killed(self, cases: Collection[str], among: Iterable[Mutant]) -> list[Mutant]:
        return [mutant for mutant in among if any(case in self.trials[mutant].failures for case in cases)]
