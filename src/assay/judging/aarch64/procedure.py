"""A verdict on the aarch64 target, step by step."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager

from assay.building.cache import sha256_text
from assay.errors import ProblemError
from assay.formats.cfunction.reader import WORKLOAD
from assay.formats.cfunction.signature import Signature
from assay.judging.aarch64.call_runner import Refusal, Runner
from assay.judging.aarch64.compiler_baseline import Field, field_of
from assay.judging.aarch64.reference import Question, Reference
from assay.judging.aarch64.test_cases import Exam, Sheet
from assay.judging.aarch64.toolchain import Workshop
from assay.judging.protocol.aarch64 import Brief, Finding
from assay.judging.protocol.orders import Outcome
from assay.judging.protocol.seeds import derive
from assay.problem import Source
from assay.targets.aarch64.compiling import BuildFailed
from assay.targets.aarch64.execution import Words
from assay.targets.aarch64.image import Image
from assay.targets.aarch64.model import Cost, Unpriced
from assay.text import shortened
from assay.verdict import Check, Note, Speedup, Status, WorkloadResult

_LEAST_TIMEOUT_S, _TIMES_THE_REFERENCE = 5.0, 30
_EFFORT_IF_UNUSUAL = 4
_MOST_DETAIL = 20_000


class Hearing:
    def __init__(
        self, brief: Brief, candidate: Source, workshop: Workshop, say: Callable[[str], None]
    ) -> None:
        self._brief = brief
        self._candidate = candidate
        self._workshop = workshop
        self._say = say
        self._signature = Signature.of(brief.problem)
        self._sheet = Sheet()
        self._seconds: dict[str, float] = {}
        self._warnings = {note.id: note for note in workshop.setup.warnings}
        self._machine = {"device": f"{workshop.core.title} (modelled)", **workshop.setup.versions}
        self._layers: tuple[str, ...] = ()

    def conduct(self) -> Finding:
        speedup, figures = None, dict[str, float]()
        try:
            with ExitStack() as stack:
                speedup, figures = self._judge(stack)
            outcome = Outcome(status=Status.ACCEPTED)
        except BuildFailed as failure:
            status = Status.TIMEOUT if failure.timed_out else Status.COMPILE_ERROR
            outcome = Outcome(status=status, reason=str(failure), detail=shortened(failure.log, _MOST_DETAIL))
        except Refusal as refusal:
            outcome = Outcome(status=refusal.status, reason=str(refusal), evidence=refusal.evidence)
        except Unpriced as error:
            reason = f"It executes `{error}`, for which llvm-mca has no cost."
            outcome = Outcome(status=Status.RULE_VIOLATION, reason=reason)
        except ProblemError as error:
            outcome = Outcome(status=Status.UNJUDGEABLE, reason=str(error))
        workload = WorkloadResult(
            id=WORKLOAD,
            status=outcome.status,
            reason=outcome.reason,
            inputs=tuple(map(str, self._signature.arguments)),
            calls_checked=self._sheet.calls,
            checks=tuple(self._sheet.checks.values()),
            speedup=speedup,
        )
        known = {"workloads": (workload,), "workload_count": 1, "figures": figures, "machine": self._machine}
        known |= {"warnings": tuple(self._warnings.values()), "seconds": self._seconds}
        return Finding(outcome=outcome.model_copy(update=known), layers=self._layers)

    def _judge(self, stack: ExitStack) -> tuple[Speedup, dict[str, float]]:
        brief, workshop = self._brief, self._workshop
        with self._stage("load", "Building the candidate"):
            image = self._build()
        with self._stage("health", "Checking the problem"):
            reference = stack.enter_context(
                closing(Reference(workshop, brief.problem, brief.rtol, brief.atol))
            )
            stack.callback(self._warnings.update, reference.warnings)
            exam = Exam(reference, brief.secret)
        limit_s = brief.timeout_s or round(_LEAST_TIMEOUT_S + _TIMES_THE_REFERENCE * reference.runner.spent_s)
        runner = stack.enter_context(closing(Runner(workshop, self._signature, image, limit_s)))
        stack.callback(lambda: setattr(self, "_layers", runner.layers))
        with self._stage("probes", "Checking values, memory and registers"):
            exam.set_probes(runner, self._sheet)
        with self._stage("baseline", "Measuring the compilers"):
            field = field_of(workshop, brief.problem)
            workshop.model.known |= field.costs
            self._machine["baseline"] = field.baseline.best.title
        with self._stage("timing", "Tracing and modelling"):
            timed = exam.timed(sha256_text(self._candidate.text))
            traces = exam.traces(timed, runner, self._sheet) + self._best_traces(field, timed)
            speedup, figures = self._score(field, traces, effort=1)
        if field.baseline.is_unusual(figures["speedup_over_O0"]):
            with self._stage("harder", "Checking harder"):
                exam.set_harder_probes(runner, self._sheet)
                speedup, figures = self._score(field, traces, effort=_EFFORT_IF_UNUSUAL)
            self._flag(field, figures["speedup_over_O0"])
        return speedup, figures

    def _build(self) -> Image:
        compiler, text, files = self._workshop.compiler, self._candidate.text, self._candidate.companions
        listing = compiler.listing(text, "clang", ["-O3"], files) if self._candidate.language == "c" else text
        return compiler.image(listing, self._signature.name, files)

    def _best_traces(self, field: Field, timed: Sequence[Question]) -> list[Words]:
        with closing(Runner(self._workshop, self._signature, field.best, 0)) as runner:
            try:
                answers = [runner.call(each.values, each.draw, traced=True) for each in timed]
            except Refusal as refusal:
                raise ProblemError(f"The build by {field.baseline.best.title} fails. {refusal}") from None
        return [answer.trace for answer in answers if answer.trace is not None]

    def _score(self, field: Field, traces: Sequence[Words], effort: int) -> tuple[Speedup, dict[str, float]]:
        """The first half of the traces are the candidate's, and the second the best build's."""
        costs = self._workshop.model.costs(traces, derive(self._brief.secret, "windows"), effort=effort)
        own, best = costs[: len(costs) // 2], costs[len(costs) // 2 :]
        speedup = speedup_of(own, best)
        return speedup, {
            "modelled_cycles": statistics.fmean(each.cycles for each in own),
            "baseline_cycles": statistics.fmean(each.cycles for each in best),
            "instructions": statistics.fmean(each.instructions for each in own),
            "speedup_over_O0": speedup.value * field.baseline.best_over_unoptimised,
        }

    def _flag(self, field: Field, over_unoptimised: float) -> None:
        message = (
            f"It is {over_unoptimised:.3g}x as fast as -O0, where compilers reach {field.baseline.mean:.3g} "
            f"± {field.baseline.std:.2g}. So it was checked harder, and passed."
        )
        self._warnings["beyond-compilers"] = Note(id="beyond-compilers", message=message)
        self._sheet.note(Check(id="harder", result="passed"))

    @contextmanager
    def _stage(self, name: str, text: str) -> Iterator[None]:
        self._say(text)
        start = time.monotonic()
        try:
            yield
        finally:
            self._seconds[name] = round(time.monotonic() - start, 4)


def speedup_of(own: Sequence[Cost], best: Sequence[Cost]) -> Speedup:
    """The interval spans the draws, and the doubt of any trace that was sampled."""
    pairs = list(zip(own, best, strict=True))
    return Speedup(
        value=sum(each.cycles for each in best) / sum(each.cycles for each in own),
        low=min(b.cycles * (1 - b.doubt) / (a.cycles * (1 + a.doubt)) for a, b in pairs),
        high=max(b.cycles * (1 + b.doubt) / (a.cycles * (1 - a.doubt)) for a, b in pairs),
        clock="modelled",
    )
