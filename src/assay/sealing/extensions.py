"""Loads a Python solution in a sandbox, and compiles each extension that it asks for into a sealed binary."""

from collections.abc import Callable, Sequence

from assay.building.builder import Builder, Built
from assay.building.request import BuildReport, BuildRequest
from assay.context import Progress, RunContext
from assay.errors import UsageError
from assay.formats import sealed
from assay.judging.coordinator.build_service import BuildService
from assay.judging.coordinator.prebuild import load_without_device
from assay.judging.job import Job
from assay.problem import Source
from assay.sealing import flags
from assay.sealing.compiling import Compiled, NotSealed, compile_sealed
from assay.sealing.wrapper import Wrapper

_LOADING_LIMIT_S = 120.0  # its builds aside


class _Uncached(Builder):
    """A builder's cache keeps the compilers' messages, which quote source."""

    def __init__(self, context: RunContext, make: Callable[[BuildRequest], bytes]) -> None:
        super().__init__(context.cache_dir, cuda_arch=None)
        self._make = make

    def build(self, request: BuildRequest, *, timeout_s: float, progress: Progress = lambda _: None) -> Built:
        report = BuildReport(name=request.name, status="built", loadable=True)
        return Built(report, ((f"{request.name}-sealed.so", self._make(request)),))


def compile_extensions(job: Job, wrapper: Wrapper, asked: Sequence[str], context: RunContext) -> Compiled:
    compiled = Compiled()

    def make(request: BuildRequest) -> bytes:
        if request.kind not in ("module", "library"):
            raise UsageError(f"{request.name} is a program of its own, which cannot be sealed.")
        if any(each.name == request.name for each in compiled.requests.values()):
            raise UsageError(f"Two different extensions are named {request.name}. Give each its own name.")
        wrapper.check_quotes_nothing_of(request.texts().values())
        # All get the first one's architectures, since the solution runs only where each of them does.
        request, chosen = flags.for_machine_code(request, compiled.architectures or asked)
        compiled.architectures = compiled.architectures or chosen
        binary = compile_sealed(request, context.progress)
        compiled.add(sealed.extension_file(request.name), request, binary)
        return binary

    _load(job, make, context, "The solution does not load")
    wrapper.check_all_are_among([each.name for each in compiled.requests.values()])
    return compiled


def check_loads(job: Job, sealed_solution: Source, context: RunContext) -> None:
    def refuse(request: BuildRequest) -> bytes:
        raise UsageError(
            f"{request.name} is built by the problem, or through another name than `load_inline` or `load`, "
            "so it cannot be sealed."
        )

    failure = "The solution needs its source or its files as it loads"
    _load(job.model_copy(update={"candidate": sealed_solution}), refuse, context, failure)


def _load(job: Job, make: Callable[[BuildRequest], bytes], context: RunContext, failure: str) -> None:
    builds = BuildService(_Uncached(context, make), context)
    failed = load_without_device(job.spec("cpu"), builds, _LOADING_LIMIT_S)
    if failed and not failed.wanted_gpu:  # a constructor may put its weights on the GPU, which it cannot see
        message = f"{failure}. The error may quote source, so only --show-errors prints it."
        raise NotSealed(message, f"{failed.detail.rstrip() or failed.reason}\n")
