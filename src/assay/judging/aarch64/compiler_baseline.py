"""Builds a problem with each compiler at each level, and judges every build as a candidate."""

from contextlib import closing
from itertools import product

from assay.compiler_baseline import COMPILERS, LEVELS, Baseline, CompilerBuild
from assay.errors import ProblemError
from assay.judging.aarch64.call_runner import Refusal, Runner
from assay.judging.aarch64.reference import Reference
from assay.judging.aarch64.test_cases import Exam, Sheet
from assay.judging.aarch64.toolchain import Workshop
from assay.problem import Record, Source
from assay.targets.aarch64.compiling import BuildFailed
from assay.targets.aarch64.execution import Words
from assay.targets.aarch64.image import Image
from assay.targets.aarch64.model import Cost, Unpriced

_LIMIT_S = 300.0
# So that a baseline comes out the same everywhere. A verdict traces the best build again on its own draws.
_PUBLIC_SECRET = "00" * 16


class Field(Record):
    """The compilers' builds, as a candidate meets them."""

    baseline: Baseline
    best: Image
    costs: dict[str, Cost]


def field_of(workshop: Workshop, problem: Source) -> Field:
    """Raises ProblemError."""
    return workshop.once(Field, problem.model_dump_json(), lambda: _measure(workshop, problem))


def _measure(workshop: Workshop, problem: Source) -> Field:
    images: dict[tuple[str, str], Image] = {}
    traces: dict[tuple[str, str], Words] = {}
    with closing(Reference(workshop, problem, None, None)) as reference:
        exam, signature = Exam(reference, _PUBLIC_SECRET), reference.signature
        timed = exam.timed("")[:1]
        for build in product(COMPILERS, LEVELS):
            try:
                listing = workshop.compiler.listing(problem.text, build[0], [build[1]], problem.companions)
                image = workshop.compiler.image(listing, signature.name)
                if twin := next((other for other, each in images.items() if each == image), None):
                    traces[build] = traces[twin]
                else:
                    with closing(Runner(workshop, signature, image, _LIMIT_S)) as runner:
                        exam.set_probes(runner, Sheet())
                        (traces[build],) = exam.traces(timed, runner, Sheet())
                images[build] = image
            except (BuildFailed, Refusal) as error:
                raise ProblemError(f"The build by {' '.join(build)} is refused. {error}") from None
    try:
        costs = workshop.model.costs(list(traces.values()), seed=0)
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
    setup = workshop.setup
    tools = {**setup.versions, "gcc -mcpu": setup.gcc_cpu}
    baseline = Baseline.of(builds, cpu=workshop.core.name, tools=tools, warnings=setup.warnings)
    best = list(images.values())[builds.index(baseline.best)]
    return Field(baseline=baseline, best=best, costs=workshop.model.known)
