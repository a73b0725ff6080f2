"""The problem's own function, which gives the answers and says how large its rounding errors are."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy
import torch

from assay.checks import checker, evidence
from assay.checks.checker import Decision, Mismatch, Outputs
from assay.checks.tolerance import Tolerances
from assay.errors import ProblemError
from assay.formats.cfunction.signature import Signature
from assay.judging.aarch64 import inputs
from assay.judging.aarch64.call_runner import Refusal, Runner
from assay.judging.aarch64.inputs import Draw, Values
from assay.judging.aarch64.toolchain import Workshop
from assay.judging.referee.steps.validate_problem import CONSTANT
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
class Question:
    draw: Draw
    values: Values
    answer: Values


class Reference:
    def __init__(self, workshop: Workshop, problem: Source, rtol: float | None, atol: float | None) -> None:
        """Raises ProblemError, here and in every method."""
        self.signature = signature = Signature.of(problem)
        self.warnings: dict[str, Note] = {}
        types = [getattr(torch, each.element) for each in signature.arguments]
        self._tolerances = Tolerances(types, False, rtol, atol)
        images = workshop.once(
            ReferenceImages, problem.model_dump_json(), lambda: self._build(workshop, problem)
        )
        self.runner = Runner(workshop, signature, images.plain, _LIMIT_S)
        self._wide = Runner(workshop, _widened(signature), images.wide, _LIMIT_S) if images.wide else None

    def ask(self, draw: Draw) -> Question | str:
        """Or why the draw is no fair test."""
        values, is_stock = inputs.drawn(self.signature, draw), draw.family is inputs.DEFAULT_INPUTS
        try:
            answer = self.runner.call(values, draw).outputs
        except Refusal as refusal:
            if is_stock or refusal.status is Status.TIMEOUT:
                raise ProblemError(
                    f"The reference fails on {draw.family.probe.description}. {refusal}"
                ) from None
            return "the reference does not survive these inputs"
        if not is_stock and not all(numpy.isfinite(each).all() for each in answer.values()):
            return "the reference gives NaN or infinity"
        return Question(draw, values, answer)

    def check_health(self, questions: Sequence[Question]) -> None:
        first = questions[0].answer
        if not any(isinstance(self._finding(each, first), Mismatch) for each in questions[1:]):
            raise ProblemError(CONSTANT)
        if all(
            name in each.values and numpy.array_equal(each.values[name], output)
            for each in questions
            for name, output in each.answer.items()
        ):
            raise ProblemError("The reference changes nothing, so an empty function would pass.")

    def check(self, question: Question, outputs: Values, call: int) -> Decision:
        """Raises Refusal."""
        if isinstance(found := self._finding(question, outputs), Decision):
            return found
        probe, shape = question.draw.family.probe, outputs[found.output].shape
        explained = evidence.explain(found.comparison, shape, output=found.output, probe=probe, call=call)
        raise Refusal(
            Status.WRONG_ANSWER, evidence.summarise(explained, probe.description).strip(), explained
        )

    def close(self) -> None:
        for runner in filter(None, (self.runner, self._wide)):
            runner.close()

    def rerun(self, values: Values, draw: Draw, *, wide: bool = False) -> Outputs | None:
        if wide and _widened(self.signature) == self.signature:
            return None
        if wide:
            values = {name: each.astype(_wider(each.dtype.name)) for name, each in values.items()}
        with suppress(Refusal):
            if runner := self._wide if wide else self.runner:
                return _tensors(runner.call(values, draw).outputs)
        if wide:
            message = "The reference does not run with double for float, so its result stands as true."
            self.warnings["no-float64"] = Note(id="no-float64", message=message)
        return None

    def _finding(self, question: Question, outputs: Values) -> Decision | Mismatch:
        if all(outputs[name].tobytes() == each.tobytes() for name, each in question.answer.items()):
            return Decision.RIGHT
        expected, probe = _tensors(question.answer), question.draw.family.probe
        has_floats = any(each.dtype.kind == "f" for each in (*question.values.values(), *outputs.values()))
        reruns = _Reruns(self, question) if has_floats else None
        return checker.check(expected, _tensors(outputs), probe, self._tolerances, reruns)

    def _build(self, workshop: Workshop, problem: Source) -> ReferenceImages:
        def built(text: str) -> Image:
            listing = workshop.compiler.listing(text, "gcc", _FLAGS, problem.companions)
            return workshop.compiler.image(listing, self.signature.name)

        try:
            plain, wide = built(problem.text), None
        except BuildFailed as failure:
            raise ProblemError(f"The reference does not compile. {failure}") from None
        if _widened(self.signature) != self.signature:
            with suppress(BuildFailed):  # the system's headers must see the real types
                wide = built("\n".join([*_INCLUDES.findall(problem.text), _WIDENING, problem.text]))
        return ReferenceImages(plain=plain, wide=wide)


@dataclass(frozen=True)
class _Reruns:
    reference: Reference
    question: Question

    def in_float64(self) -> Outputs | None:
        return self.reference.rerun(self.question.values, self.question.draw, wide=True)

    def perturbed(self, amount: float, attempt: int) -> Outputs | None:
        draw = self._other(attempt)
        values = inputs.perturbed(self.reference.signature, self.question.values, amount, draw.seed)
        return self.reference.rerun(values, draw)

    def on_other_sample(self, attempt: int) -> Outputs | None:
        draw = self._other(attempt)
        return self.reference.rerun(inputs.drawn(self.reference.signature, draw), draw)

    def _other(self, attempt: int) -> Draw:
        return replace(self.question.draw, seed=self.question.draw.seed ^ (attempt + 1))


def _tensors(values: Values) -> Outputs:
    return {name: torch.from_numpy(each) for name, each in values.items()}


def _wider(element: str) -> str:
    return "float64" if element in _NARROW else element


def _widened(signature: Signature) -> Signature:
    arguments = tuple(replace(each, element=_wider(each.element)) for each in signature.arguments)
    return Signature(signature.name, arguments, signature.returns and _wider(signature.returns))
