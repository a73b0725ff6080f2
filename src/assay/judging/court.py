"""All that the referee has in hand while it judges, and what it has found so far."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from assay.formats import load_program
from assay.judging import orders, wire
from assay.judging.messages import Construct, Constructed
from assay.judging.secret import derive
from assay.judging.side import Side
from assay.sandbox.channel import Channel
from assay.targets import open_target
from assay.verdict import Check, Note, OwnKernels, Speedup, Timing, WorkloadResult

_HEARTBEAT_S = 1.0


@dataclass
class WorkloadRecord:
    id: str
    inputs: tuple[str, ...] = ()
    calls_checked: int = 0
    checks: list[Check] = field(default_factory=list)
    speedup: Speedup | None = None
    timing: Timing | None = None

    def result(self) -> WorkloadResult:
        return WorkloadResult(**vars(self))


@dataclass
class Findings:
    workloads: list[WorkloadRecord] = field(default_factory=list)
    warnings: dict[str, Note] = field(default_factory=dict)
    passes_source_rules: bool | None = None
    own_kernels: OwnKernels | None = None
    machine: dict[str, str | int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)
    candidate_has_run: bool = False


class Court:
    def __init__(self, job: orders.RefereeJob, coordinator: Channel, channels: Sequence[Channel]) -> None:
        self.job = job
        self.problem = job.problem
        self.options = job.options
        self.findings = Findings()
        self.target = open_target(job.options.target)
        self.recipe = job.recipe
        self._coordinator = coordinator
        self._last_word = time.monotonic()
        self._instances: dict[Side, Constructed] = {}
        self._sides = {
            role: Side(role, channel, group, self._limit_s(role), self._build_seconds)
            for (role, group), channel in zip(job.groups.items(), channels, strict=True)
        }
        self.candidate, self.reference = self._sides["candidate"], self._sides["reference"]
        self.baseline = self._sides.get("compiled", self.reference)

    def open(self) -> None:
        for side in self._sides.values():
            side.start(self.target.device, self.job.host_heap_bytes)
        self.target.start()
        self.findings.machine = self.target.describe()
        self.program = load_program(self.problem)

    def instance(self, side: Side) -> Constructed:
        """Waits for the worker's first instance of the model, if need be."""
        if side not in self._instances:
            self._instances[side] = side.await_instance()
        return self._instances[side]

    def await_candidate(self) -> None:
        if not self.findings.candidate_has_run:
            self.findings.passes_source_rules = False  # until its stock calls have passed
            self.instance(self.candidate)
            self.findings.candidate_has_run = True

    def extend_default_timeout(self, seconds: float) -> None:
        """A slow problem is not the candidate's fault. A limit that the user set stays as it is."""
        if self.options.timeout_s is None:
            self.candidate.limit_s = max(self.candidate.limit_s, seconds)

    def construct(self, side: Side, recipe: orders.Recipe) -> Constructed:
        self.instance(side)
        self._instances[side] = side.ask(Construct(recipe=recipe), Constructed)
        return self._instances[side]

    def seed(self, *purpose: str | int) -> int:
        return derive(self.job.secret, *purpose)

    def warn(self, identifier: str, message: str) -> None:
        self.findings.warnings.setdefault(identifier, Note(id=identifier, message=message))

    def progress(self, text: str) -> None:
        self._last_word = time.monotonic()
        wire.send(self._coordinator, orders.Progress(text=text))

    def heartbeat(self) -> None:
        """The coordinator takes a long silence for a problem whose code hangs."""
        if time.monotonic() - self._last_word > _HEARTBEAT_S:
            self.progress("")

    @contextmanager
    def stage(self, name: str, text: str = "") -> Iterator[None]:
        self.progress(text)
        start = time.monotonic()
        try:
            yield
        finally:
            self.findings.seconds[name] = round(
                self.findings.seconds.get(name, 0.0) + time.monotonic() - start, 4
            )

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        self._ask(orders.Exclusive(wanted=True))
        yield
        self._ask(orders.Exclusive(wanted=False))

    def _limit_s(self, role: orders.Role) -> float:
        if role == "candidate":
            return self.options.timeout_s or orders.DEFAULT_TIMEOUT_S
        return 600.0 if role == "compiled" else self.options.reference_limit_s

    def _build_seconds(self) -> float:
        return self._ask(orders.Waiting()).build_seconds

    def _ask(self, question: orders.Waiting | orders.Exclusive) -> orders.Answer:
        wire.send(self._coordinator, question)
        return wire.receive(self._coordinator, orders.ANSWER)
