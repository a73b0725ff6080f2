"""Runs a Tensara problem of the old or the current engine."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from assay import languages
from assay.errors import ProblemError
from assay.formats.module_dir import PROBLEM_MODULE, ModuleDir, entry_point, run_candidate
from assay.formats.program import DTYPES, FunctionModule, LoadContext, Program
from assay.formats.reading import select, with_unique_ids
from assay.formats.tensara import base, native
from assay.formats.tensara.reader import NAME, FrontMatter
from assay.formats.tensara.upstream import TensaraRules
from assay.problem import Problem, Source, Workload
from assay.pytree import Buffers

SAMPLE = "sample"


class TensaraProgram(Program):
    def __init__(self, problem: Problem, load_context: LoadContext) -> None:
        super().__init__(problem, load_context)
        module_dir = ModuleDir.for_problem({}, port_to_cpu=load_context.on_cpu, modules={"problem": base})
        self._task = _instantiate(module_dir.run("def.py", problem.source.text, PROBLEM_MODULE))
        self._is_old = bool(inspect.signature(self._task.generate_test_cases).parameters)
        self._cases = self._with_dtype(self._task.generate_test_cases)
        self._solution: Callable[..., object] | None = None
        self._outputs: dict[str, list[tuple[torch.Size, torch.dtype]]] = {}

    def workloads(self) -> Sequence[Workload]:
        cases = [
            Workload(id=str(case["name"]), details=str(number)) for number, case in enumerate(self._cases)
        ]
        # The sample's inputs are fixed, and Tensara does not require that a solution passes it.
        wanted = SAMPLE in self.problem.selection and hasattr(self._task, "generate_sample")
        sample = [Workload(id=SAMPLE, details=SAMPLE, timed=False, stored=True)] * wanted
        return select(with_unique_ids([*sample, *cases]), self.problem.selection)

    def upstream_rules(self) -> TensaraRules:
        return TensaraRules(
            functools.partial(self._with_dtype, self._task.verify_result),
            self.flops,
            is_old=self._is_old,
            on_gpu=not self.load_context.on_cpu,
            gpus=FrontMatter.model_validate_json(self.problem.details).gpus or [],
        )

    def prepare(self, workload: Workload) -> None:
        """Only the reference's result tells what outputs to allocate."""
        if workload.details not in self._outputs:
            results = self._reference(*self._case(workload.details)["create_inputs"]())
            self._outputs[workload.details] = [(tensor.shape, tensor.dtype) for tensor in results]

    def draw_inputs(self, workload: Workload, seed: int) -> Sequence[object]:
        inputs = list(self._case(workload.details)["create_inputs"]())
        outputs, device = self._outputs[workload.details], self.load_context.target
        buffers = Buffers(torch.zeros(shape, dtype=dtype, device=device) for shape, dtype in outputs)
        return [workload.details, inputs, buffers]

    def inputs_among(self, arguments: Sequence[Any]) -> Sequence[object]:
        return list(arguments[1])

    def flops(self, workload: Workload) -> float | None:
        return float(count) if (count := self._task.get_flops(self._case(workload.details))) else None

    def load_candidate(self, source: Source) -> None:
        if source.is_compiled:
            argtypes = self._task.get_function_signature()["argtypes"]
            self._solution = native.load_solution(source, argtypes, is_old=self._is_old)
            return
        module = run_candidate(source, port_to_cpu=self.load_context.on_cpu)
        self._solution = entry_point(module, "solution", source.name)
        if (language := languages.named_by(NAME).get(source.language)) and language.tensor_adapter:
            solution = language.compile_once(self._solution) if language.compile_once else self._solution
            self._solution = _with_adapter(solution, language.tensor_adapter())

    def construct(self, seed: int, *, dropout: bool) -> torch.nn.Module:
        # These may be tensors, in the host's memory or the device's, and must outlive the call.
        extras = functools.cache(lambda case: self._task.get_extra_params(self._case(case)))

        def call(case: str, inputs: list[Any], outputs: list[torch.Tensor]) -> object:
            if self._solution:
                self._solution(*inputs, *outputs, *extras(case))
            else:
                outputs = self._reference(*inputs)
            return outputs[0] if len(outputs) == 1 else outputs

        return FunctionModule(call)

    def _reference(self, *inputs: object) -> list[torch.Tensor]:
        before, torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.allow_tf32, False
        try:
            result = self._task.reference_solution(*inputs)
        finally:
            torch.backends.cudnn.allow_tf32 = before
        return list(result) if isinstance(result, list | tuple) else [result]

    def _case(self, key: str) -> Any:
        if key != SAMPLE:
            return self._cases[int(key)]
        sample = self._with_dtype(self._task.generate_sample)
        return sample[0] if isinstance(sample, list) else sample

    def _with_dtype(self, method: Callable[..., Any], *arguments: object) -> Any:
        """Files from between the two engines take the argument in some methods only."""
        takes_one = len(inspect.signature(method).parameters) > len(arguments)
        return method(*arguments, *[DTYPES[self.problem.precision]] * takes_one)


def _instantiate(module: Any) -> Any:
    classes: list[Any] = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, base.Problem) and value is not base.Problem
    ]
    if not classes:
        raise ProblemError("The file defines no subclass of Problem.")
    task = classes[-1]()
    for name in ("reference_solution", "generate_test_cases", "verify_result"):
        if not hasattr(task, name):
            raise ProblemError(f"The class {classes[-1].__name__} has no method {name}.")
    return task


def _with_adapter(solution: Callable[..., object], adapt: Callable[[Any], object]) -> Callable[..., object]:
    return lambda *values: solution(*(adapt(each) if torch.is_tensor(each) else each for each in values))
