"""A verdict on the aarch64 target, step by step."""

import statistics
from collections.abc import Sequence
from contextlib import ExitStack, closing

from assay.building.cache import sha256_text
from assay.context import Progress
from assay.errors import ProblemError
from assay.formats.cfunction.reader import WORKLOAD
from assay.formats.cfunction.signature import Signature
from assay.judging.aarch64.call_runner import EmulatedRunner
from assay.judging.aarch64.compiler_baseline import CompilerBuilds, compiler_builds
from assay.judging.aarch64.reference import ReferenceFunction, TestCase
from assay.judging.aarch64.test_cases import TestResults, TestSet
from assay.judging.aarch64.toolchain import Aarch64Toolchain
from assay.judging.protocol.aarch64 import Aarch64Report, Aarch64Request
from assay.judging.protocol.referee import Finished
from assay.judging.protocol.seeds import derive
from assay.judging.referee.errors import WorkerFault
from assay.judging.referee.findings import Findings, StageTimer, WorkloadRecord
from assay.problem import Source, Workload
from assay.targets.aarch64.compiling import BuildFailed
from assay.targets.aarch64.execution import Words
from assay.targets.aarch64.image import Image
from assay.targets.aarch64.model import Cost, Unpriced
from assay.text import shortened
from assay.verdict import Check, Speedup, Status

_LEAST_TIMEOUT_S, _TIMES_THE_REFERENCE = 5.0, 30
_EFFORT_IF_UNUSUAL = 4
_MOST_DETAIL = 20_000


class Aarch64Procedure:
    def __init__(
        self, request: Aarch64Request, candidate: Source, toolchain: Aarch64Toolchain, progress: Progress
    ) -> None:
        self._request = request
        self._candidate = candidate
        self._toolchain = toolchain
        self._signature = Signature.of(request.problem)
        self._results = TestResults()
        self._stages = StageTimer(progress)
        self._record = WorkloadRecord(WORKLOAD, tuple(map(str, self._signature.arguments)))
        self._findings = Findings(
            planned=[Workload(id=WORKLOAD)],
            workloads=[self._record],
            warnings={note.id: note for note in toolchain.setup.warnings},
            machine={"device": f"{toolchain.core.title} (modelled)", **toolchain.setup.versions},
        )
        self._layers: tuple[str, ...] = ()

    def run(self) -> Aarch64Report:
        try:
            with ExitStack() as stack:
                self._judge(stack)
            outcome = Finished(status=Status.ACCEPTED)
        except BuildFailed as failure:
            status = Status.TIMEOUT if failure.timed_out else Status.COMPILE_ERROR
            outcome = Finished(
                status=status, reason=str(failure), detail=shortened(failure.log, _MOST_DETAIL)
            )
        except WorkerFault as fault:
            outcome = Finished(status=fault.status, reason=str(fault), evidence=fault.evidence)
        except Unpriced as error:
            reason = f"It executes `{error}`, for which llvm-mca has no cost."
            outcome = Finished(status=Status.RULE_VIOLATION, reason=reason)
        except ProblemError as error:
            outcome = Finished(status=Status.UNJUDGEABLE, reason=str(error))
        self._findings.conclude(WORKLOAD, outcome.status, outcome.reason)
        self._record.calls_checked, self._record.checks = (
            self._results.calls,
            [*self._results.checks.values()],
        )
        observations = self._findings.observations(self._stages.seconds)
        return Aarch64Report(outcome=outcome, observations=observations, layers=self._layers)

    def _judge(self, stack: ExitStack) -> None:
        problem, options = self._request.problem, self._request.options
        toolchain, findings, stage = self._toolchain, self._findings, self._stages.stage
        with stage("load", "Building the candidate"):
            image = None if self._request.validates_only else self._build()
        with stage("health", "Checking the problem"):
            reference = ReferenceFunction(toolchain, problem, options.rtol, options.atol)
            stack.callback(reference.close)
            stack.callback(findings.warnings.update, reference.warnings)
            tests = TestSet(reference, self._request.secret)
        if image is None:
            return
        limit_s = options.timeout or round(_LEAST_TIMEOUT_S + _TIMES_THE_REFERENCE * reference.runner.spent_s)
        runner = stack.enter_context(closing(EmulatedRunner(toolchain, self._signature, image, limit_s)))
        stack.callback(lambda: setattr(self, "_layers", runner.layers))
        with stage("probes", "Checking values, memory and registers"):
            tests.run_probes(runner, self._results)
        with stage("baseline", "Measuring the compilers"):
            builds = compiler_builds(toolchain, problem)
            toolchain.model.known |= builds.costs
            findings.machine["baseline"] = builds.baseline.best.title
        with stage("timing", "Tracing and modelling"):
            timed = tests.timed(sha256_text(self._candidate.text))
            traces = tests.traces(timed, runner, self._results) + self._best_traces(builds, timed)
            self._score(builds, traces, effort=1)
        if builds.baseline.is_unusual(findings.figures["speedup_over_O0"]):
            with stage("harder", "Checking harder"):
                tests.run_harder_probes(runner, self._results)
                self._score(builds, traces, effort=_EFFORT_IF_UNUSUAL)
            self._warn_of_unusual_speed(builds)

    def _build(self) -> Image:
        compiler, text, files = self._toolchain.compiler, self._candidate.text, self._candidate.companions
        listing = compiler.listing(text, "clang", ["-O3"], files) if self._candidate.language == "c" else text
        return compiler.image(listing, self._signature.name, files)

    def _best_traces(self, builds: CompilerBuilds, timed: Sequence[TestCase]) -> list[Words]:
        with closing(EmulatedRunner(self._toolchain, self._signature, builds.best, 0)) as runner:
            try:
                results = [runner.call(each.values, each.sample, traced=True) for each in timed]
            except WorkerFault as fault:
                raise ProblemError(f"The build by {builds.baseline.best.title} fails. {fault}") from None
        return [result.trace for result in results if result.trace is not None]

    def _score(self, builds: CompilerBuilds, traces: Sequence[Words], effort: int) -> None:
        """The first half of the traces are the candidate's, and the second the best build's."""
        costs = self._toolchain.model.costs(traces, derive(self._request.secret, "windows"), effort=effort)
        own, best = costs[: len(costs) // 2], costs[len(costs) // 2 :]
        speedup = self._record.speedup = speedup_of(own, best)
        self._findings.figures = {
            "modelled_cycles": statistics.fmean(each.cycles for each in own),
            "baseline_cycles": statistics.fmean(each.cycles for each in best),
            "instructions": statistics.fmean(each.instructions for each in own),
            "speedup_over_O0": speedup.value * builds.baseline.best_over_unoptimised,
        }

    def _warn_of_unusual_speed(self, builds: CompilerBuilds) -> None:
        message = (
            f"It is {self._findings.figures['speedup_over_O0']:.3g}x as fast as -O0, where compilers reach "
            f"{builds.baseline.mean:.3g} ± {builds.baseline.std:.2g}. So it was checked harder, and passed."
        )
        self._findings.warn("beyond-compilers", message)
        self._results.note(Check(id="harder", result="passed"))


def speedup_of(own: Sequence[Cost], best: Sequence[Cost]) -> Speedup:
    """The interval spans the draws, and the doubt of any trace that was sampled."""
    pairs = list(zip(own, best, strict=True))
    return Speedup(
        value=sum(each.cycles for each in best) / sum(each.cycles for each in own),
        low=min(b.cycles * (1 - b.doubt) / (a.cycles * (1 + a.doubt)) for a, b in pairs),
        high=max(b.cycles * (1 + b.doubt) / (a.cycles * (1 - a.doubt)) for a, b in pairs),
        clock="modelled",
    )
