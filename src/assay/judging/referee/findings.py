"""What an attempt has found so far, and where its time has gone."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from assay.checks.accuracy import AccuracyMeter
from assay.context import Progress
from assay.judging.protocol.referee import Observations, Role
from assay.judging.referee.errors import WorkerFault
from assay.problem import Workload
from assay.verdict import (
    Arithmetic,
    Check,
    Note,
    OwnKernels,
    PeakMemory,
    Roof,
    Speedup,
    Status,
    Timing,
    Values,
    WorkloadResult,
)


@dataclass
class CheckScope:
    skip_reason: str = ""
    """Set by a check that turns out not to count."""


@dataclass
class WorkloadRecord:
    id: str
    inputs: tuple[str, ...]
    status: Status | None = None
    reason: str = ""
    calls_checked: int = 0
    checks: list[Check] = field(default_factory=list)
    speedup: Speedup | None = None
    speedup_end_to_end: Speedup | None = None
    timing: Timing | None = None
    roof: Roof | None = None
    peak_memory: PeakMemory | None = None
    figures: dict[str, float] = field(default_factory=dict)
    values: Values | None = None

    def note(self, check: str, result: Literal["passed", "failed", "skipped"], note: str = "") -> None:
        self.checks.append(Check(id=check, result=result, note=note))

    @contextmanager
    def noting(self, check: str) -> Iterator[CheckScope]:
        scope = CheckScope()
        try:
            yield scope
        except WorkerFault:
            self.note(check, "failed")
            raise
        self.note(check, "skipped" if scope.skip_reason else "passed", scope.skip_reason)


@dataclass
class Findings:
    planned: Sequence[Workload] = ()
    workloads: list[WorkloadRecord] = field(default_factory=list)
    """Those that have been reached."""
    warnings: dict[str, Note] = field(default_factory=dict)
    passes_source_rules: bool | None = None
    passes_upstream: dict[str, bool | None] = field(default_factory=dict)
    """By workload."""
    own_kernels: OwnKernels | None = None
    figures: dict[str, float] = field(default_factory=dict)
    machine: dict[str, str | int] = field(default_factory=dict)
    candidate_has_run: bool = False
    loads_weights: bool = False
    """The candidate is given the reference's weights by name."""
    accuracy: AccuracyMeter = field(default_factory=AccuracyMeter)
    compounding_probes: set[str] = field(default_factory=set)
    """Each input has had to get these alone, so later workloads start with that."""
    waits_for_device: set[Role] = field(default_factory=set)
    """They have done so at the gate, so later workloads have less patience."""
    probed_workloads: Counter[bool] = field(default_factory=Counter)
    """How many so far, by whether they are large."""
    needed_arithmetic: Sequence[Arithmetic] = ()
    """What a stated tolerance admits, once the candidate has needed it. Later workloads start with that."""
    copies_constants: bool = False
    """It has more constant tensors than the reference, and is right only if all of them are moved."""

    def warn(self, identifier: str, message: str) -> None:
        self.warnings.setdefault(identifier, Note(id=identifier, message=message))

    def conclude(self, workload: str, status: Status, reason: str = "") -> None:
        for record in (record for record in self.workloads if record.id == workload):
            record.status, record.reason = status, reason

    def note_upstream(self, workload: Workload, passes: bool | None) -> None:
        """Whether the upstream benchmark would pass this workload. It checks no gradients."""
        if not workload.backward:
            self.passes_upstream[workload.id] = passes
            verdicts = [self.passes_upstream.get(each.id) for each in self.planned if not each.backward]
            self.passes_source_rules = False if False in verdicts else all(verdicts) or None

    def observations(self, seconds: dict[str, float]) -> Observations:
        return Observations(
            passes_source_rules=self.passes_source_rules,
            workloads=tuple(WorkloadResult(**vars(record)) for record in self.workloads),
            workload_count=len(self.planned),
            figures=self.figures,
            accuracy=self.accuracy.result,
            own_kernels=self.own_kernels,
            warnings=tuple(self.warnings.values()),
            machine=self.machine,
            seconds={name: round(value, 4) for name, value in seconds.items()},
        )


class StageTimer:
    def __init__(self, progress: Progress, clock: Callable[[], float] = time.monotonic) -> None:
        self.seconds: dict[str, float] = {}
        self.prefix = ""
        """Names the workload, where there are several."""
        self._progress = progress
        self._clock = clock

    def announce(self, text: str) -> None:
        self._progress(text and self.prefix + text)

    @contextmanager
    def stage(self, name: str, text: str = "") -> Iterator[None]:
        """`name` is a key of the verdict's `seconds`, and `text` is for people."""
        self.announce(text)
        start = self._clock()
        try:
            yield
        finally:
            self.seconds[name] = self.seconds.get(name, 0.0) + self._clock() - start
