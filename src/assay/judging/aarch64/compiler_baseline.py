"""Builds a problem with each compiler at each level, and judges every build as a candidate."""

from contextlib import closing
from itertools import product

from assay.compiler_baseline import COMPILERS, LEVELS, Baseline, CompilerBuild
from assay.errors import ProblemError
from assay.judging.aarch64.call_runner import EmulatedRunner
from assay.judging.aarch64.reference import ReferenceFunction
from assay.judging.aarch64.test_cases import TestResults, TestSet
from assay.judging.aarch64.toolchain import Aarch64Toolchain
from assay.judging.referee.errors import WorkerFault
from assay.problem import Record, Source
from assay.targets.aarch64.compiling import BuildFailed
from assay.targets.aarch64.execution import Words
from assay.targets.aarch64.image import Image
from assay.targets.aarch64.model import Cost, Unpriced

_LIMIT_S = 300.0
# So that a baseline comes out the same everywhere. A verdict traces the best build again on its own inputs.
_PUBLIC_SECRET = "00" * 16


class CompilerBuilds(Record):
    """The compilers' builds, as a candidate meets them."""

    baseline: Baseline
    best: Image
    costs: dict[str, Cost]


def compiler_builds(toolchain: Aarch64Toolchain, problem: Source) -> CompilerBuilds:
    """Raises ProblemError."""
    return toolchain.once(CompilerBuilds, problem.model_dump_json(), lambda: _measure(toolchain, problem))


def _measure(toolchain: Aarch64Toolchain, problem: Source) -> CompilerBuilds:
    images: dict[tuple[str, str], Image] = {}
    traces: dict[tuple[str, str], Words] = {}
    with closing(ReferenceFunction(toolchain, problem, None, None)) as reference:
        tests, signature = TestSet(reference, _PUBLIC_SECRET), reference.signature
        timed = tests.timed("")[:1]
        for build in product(COMPILERS, LEVELS):
            try:
                listing = toolchain.compiler.listing(problem.text, build[0], [build[1]], problem.companions)
                image = toolchain.compiler.image(listing, signature.name)
                if twin := next((other for other, each in images.items() if each == image), None):
                    traces[build] = traces[twin]
                else:
                    with closing(EmulatedRunner(toolchain, signature, image, _LIMIT_S)) as runner:
                        tests.run_probes(runner, TestResults())
                        (traces[build],) = tests.traces(timed, runner, TestResults())
                images[build] = image
            except (BuildFailed, WorkerFault) as error:
                raise ProblemError(f"The build by {' '.join(build)} is refused. {error}") from None
    try:
        costs = toolchain.model.costs(list(traces.values()), seed=0)
    except Unpriced as error:
        raise ProblemError(f"A compiler's build uses `{error}`, for which llvm-mca has no cost.") from None
    builds = [
        CompilerBuild(
            variant=problem.name.removesuffix(".c"),
            compiler=compiler,
            level=level,
            cycles=cost.cycles,
            instructions=cost.instructions,
            sampled=bool(cost.doubt),
        )
        for (compiler, level), cost in zip(traces, costs, strict=True)
    ]
    setup = toolchain.setup
    tools = {**setup.versions, "gcc -mcpu": setup.gcc_cpu}
    baseline = Baseline.of(builds, cpu=toolchain.core.name, tools=tools, warnings=setup.warnings)
    best = list(images.values())[builds.index(baseline.best)]
    return CompilerBuilds(baseline=baseline, best=best, costs=toolchain.model.known)
