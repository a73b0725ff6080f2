"""The problem's own function, which gives the answers and says how large its rounding errors are."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy
import torch

from assay.checks import checker, evidence
from assay.checks.compared import Decision, Mismatch
from assay.checks.reruns import Outputs, Reruns
from assay.checks.tolerance import Tolerances
from assay.errors import ProblemError
from assay.formats.cfunction.signature import Signature
from assay.judging.aarch64 import inputs
from assay.judging.aarch64.call_runner import EmulatedRunner
from assay.judging.aarch64.inputs import ArgumentSample, Arrays
from assay.judging.aarch64.toolchain import Aarch64Toolchain
from assay.judging.referee.errors import CONSTANT_OUTPUT, WorkerFault
from assay.problem import Record, Source
from assay.targets.aarch64.compiling import BuildFailed
from assay.targets.aarch64.image import Image
from assay.verdict import Note, Status

_LIMIT_S = 120.0
_FLAGS = ("-O2", "-ffp-contract=off")
_NARROW = ("float16", "float32")
_INCLUDES = re.compile(r"^[ \t]*#[ \t]*include[ \t]*<.*", re.MULTILINE)
_FUNCTIONS = (
    "exp exp2 expm1 log log2 log10 log1p pow sqrt cbrt hypot sin cos tan asin acos atan atan2 sinh cosh tanh "
    "erf erfc fabs fmax fmin fma fmod copysign floor ceil trunc round lround rint lrint nearbyint"
)
_WIDENING = "".join(
    [
        *(f"#define {name} double\n" for name in ("float", "_Float16", "__fp16")),
        *(
            f"#define {prefix}{name}f {prefix}{name}\n"
            for name in _FUNCTIONS.split()
            for prefix in ("", "__builtin_")
        ),
    ]
)


class ReferenceImages(Record):
    plain: Image
    wide: Image | None
    """With double for every float."""


@dataclass(frozen=True)
class TestCase:
    sample: ArgumentSample
    values: Arrays
    answer: Arrays


class ReferenceFunction:
    def __init__(
        self, toolchain: Aarch64Toolchain, problem: Source, rtol: float | None, atol: float | None
    ) -> None:
        """Raises ProblemError, here and in every method."""
        self.signature = signature = Signature.of(problem)
        self.warnings: dict[str, Note] = {}
        types = [getattr(torch, each.element) for each in signature.arguments]
        self._tolerances = Tolerances(types, (), rtol, atol)
        images = toolchain.once(
            ReferenceImages, problem.model_dump_json(), lambda: self._build(toolchain, problem)
        )
        self.runner = EmulatedRunner(toolchain, signature, images.plain, _LIMIT_S)
        self._wide = (
            EmulatedRunner(toolchain, _widened(signature), images.wide, _LIMIT_S) if images.wide else None
        )

    def make_case(self, sample: ArgumentSample) -> TestCase | str:
        """Or why the sample is no fair test."""
        values, is_default = inputs.drawn(self.signature, sample), sample.family is inputs.DEFAULT_INPUTS
        try:
            answer = self.runner.call(values, sample).outputs
        except WorkerFault as fault:
            if is_default or fault.status is Status.TIMEOUT:
                raise ProblemError(
                    f"The reference fails on {sample.family.probe.description}. {fault}"
                ) from None
            return "the reference does not survive these inputs"
        if not is_default and not all(numpy.isfinite(each).all() for each in answer.values()):
            return "the reference gives NaN or infinity"
        return TestCase(sample, values, answer)

    def validate(self, cases: Sequence[TestCase]) -> None:
        first = cases[0].answer
        if not any(isinstance(self._compare(each, first), Mismatch) for each in cases[1:]):
            raise ProblemError(CONSTANT_OUTPUT)
        if all(
            name in each.values and numpy.array_equal(each.values[name], output)
            for each in cases
            for name, output in each.answer.items()
        ):
            raise ProblemError("The reference changes nothing, so an empty function would pass.")

    def check(self, case: TestCase, outputs: Arrays, call: int) -> Decision:
        """Raises WorkerFault."""
        if isinstance(found := self._compare(case, outputs), Decision):
            return found
        probe, shape = case.sample.family.probe, outputs[found.output].shape
        explained = evidence.explain(found.comparison, shape, output=found.output, probe=probe, call=call)
        raise WorkerFault(
            Status.WRONG_ANSWER, evidence.summarise(explained, probe.description).strip(), evidence=explained
        )

    def close(self) -> None:
        for runner in filter(None, (self.runner, self._wide)):
            runner.close()

    def rerun(self, values: Arrays, sample: ArgumentSample, *, wide: bool = False) -> Outputs | None:
        if wide and _widened(self.signature) == self.signature:
            return None
        if wide:
            values = {name: each.astype(_wider(each.dtype.name)) for name, each in values.items()}
        with suppress(WorkerFault):
            if runner := self._wide if wide else self.runner:
                return _tensors(runner.call(values, sample).outputs)
        if wide:
            message = "The reference does not run with double for float, so its result stands as true."
            self.warnings["no-float64"] = Note(id="no-float64", message=message)
        return None

    def _compare(self, case: TestCase, outputs: Arrays) -> Decision | Mismatch:
        if all(outputs[name].tobytes() == each.tobytes() for name, each in case.answer.items()):
            return Decision.RIGHT
        expected, probe = _tensors(case.answer), case.sample.family.probe
        has_floats = any(each.dtype.kind == "f" for each in (*case.values.values(), *outputs.values()))
        reruns = _Reruns(self, case) if has_floats else None
        return checker.check(expected, _tensors(outputs), probe, self._tolerances, reruns)

    def _build(self, toolchain: Aarch64Toolchain, problem: Source) -> ReferenceImages:
        def built(text: str) -> Image:
            listing = toolchain.compiler.listing(text, "gcc", _FLAGS, problem.companions)
            return toolchain.compiler.image(listing, self.signature.name)

        try:
            plain, wide = built(problem.text), None
        except BuildFailed as failure:
            raise ProblemError(f"The reference does not compile. {failure}") from None
        if _widened(self.signature) != self.signature:
            with suppress(BuildFailed):  # the system's headers must see the real types
                wide = built("\n".join([*_INCLUDES.findall(problem.text), _WIDENING, problem.text]))
        return ReferenceImages(plain=plain, wide=wide)


@dataclass(frozen=True)
class _Reruns(Reruns):
    reference: ReferenceFunction
    case: TestCase

    def in_float64(self) -> Outputs | None:
        return self.reference.rerun(self.case.values, self.case.sample, wide=True)

    def perturbed(self, amount: float, attempt: int) -> Outputs | None:
        sample = self._other(attempt)
        values = inputs.perturbed(self.reference.signature, self.case.values, amount, sample.seed)
        return self.reference.rerun(values, sample)

    def on_other_sample(self, attempt: int) -> Outputs | None:
        sample = self._other(attempt)
        return self.reference.rerun(inputs.drawn(self.reference.signature, sample), sample)

    def _other(self, attempt: int) -> ArgumentSample:
        return replace(self.case.sample, seed=self.case.sample.seed ^ (attempt + 1))


def _tensors(values: Arrays) -> Outputs:
    return {name: torch.from_numpy(each) for name, each in values.items()}


def _wider(element: str) -> str:
    return "float64" if element in _NARROW else element


def _widened(signature: Signature) -> Signature:
    arguments = tuple(replace(each, element=_wider(each.element)) for each in signature.arguments)
    return Signature(signature.name, arguments, signature.returns and _wider(signature.returns))
