"""Draws a definition's inputs, and calls its reference or a solution in either style."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from assay.errors import ProblemError
from assay.formats.flashinfer_trace import expressions, random_inputs
from assay.formats.flashinfer_trace.definition import ProblemDetails, WorkloadDetails
from assay.formats.flashinfer_trace.loading import load_entry_point
from assay.formats.flashinfer_trace.random_inputs import stored_size, torch_type
from assay.formats.flashinfer_trace.solution import Solution
from assay.formats.flashinfer_trace.upstream import FlashInferRules, SolRules
from assay.formats.module_dir import PROBLEM_MODULE, ModuleDir
from assay.formats.program import BadOutput, FunctionModule, LoadContext, Program, Size
from assay.problem import Problem, Source, Workload
from assay.pytree import Buffers, Named

_PERTURBATION = 0.25  # well past the tolerance of every float type that is perturbed
_LEAST_TIED_SIZES = 3


class TraceSetProgram(Program):
    def __init__(self, problem: Problem, load_context: LoadContext) -> None:
        super().__init__(problem, load_context)
        self._details = ProblemDetails.model_validate_json(problem.details)
        self._definition = self._details.definition
        self._device = torch.device(load_context.target)
        self._solution: tuple[Callable[..., Any], bool] | None = None
        self._stored: dict[str, tuple[torch.Tensor, bool]] = {}

    def upstream_rules(self) -> SolRules | FlashInferRules:
        if not self.load_context.strict and (self._definition.is_sampler or self._definition.is_indexer):
            raise ProblemError("Samplers and top-k indexers can only be judged by the strict rules.")
        return (SolRules if self._details.dialect == "sol-execbench" else FlashInferRules)(self._details)

    def input_bytes(self, workload: Workload) -> int:
        axes, definition = self._axes(workload), self._definition
        return sum(spec.nbytes(axes) for spec in (*definition.inputs.values(), *definition.outputs.values()))

    def prepare(self, workload: Workload) -> None:
        axes = self._axes(workload)
        if workload.constants:  # a size of Assay's own choice
            published = self._axes(workload.model_copy(update={"constants": {}}))
            moved = [name for name in axes if axes[name] != published[name]]
            relevant = (text for text in self._definition.constraints if any(name in text for name in moved))
            if not all(expressions.holds(text, axes) for text in relevant):
                raise ProblemError("These sizes may break the definition's constraints.")
        _ = self._reference  # what it draws as it is imported must not count among the inputs
        self._stored = {name: self._read_stored(workload, name) for name in _details(workload).files}

    def draw_inputs(self, workload: Workload, seed: int) -> Sequence[object]:
        axes, listed = self._axes(workload), _details(workload).spec.inputs
        given = {name: each for name, each in listed.items() if name in self._definition.inputs}
        known: dict[str, object] = {name: each.value for name, each in given.items() if each.type == "scalar"}
        if custom := [name for name, each in given.items() if each.type == "custom"]:
            known |= self._custom(custom, {**axes, **known})
        for name, (tensor, can_perturb) in self._stored.items():
            known[name] = _perturbed(tensor) if can_perturb else tensor
        inputs = [
            known[name] if name in known else self._random(name, axes) for name in self._definition.inputs
        ]
        return [*inputs, self._buffers(axes)]

    def sizes(self, workload: Workload) -> dict[str, Size]:
        axes = self._axes(workload)
        return {} if workload.stored else {name: axes[name] for name in self.variable_sizes()}

    def variable_sizes(self) -> Sequence[str]:
        return [name for name in self._definition.variable_axes() if name not in self._multiples]

    def output_shapes(self, workload: Workload) -> dict[str, tuple[int, ...]]:
        axes, specs = self._axes(workload), self._definition.outputs
        return {name: stored_size(spec.size(axes), torch_type(spec.dtype)) for name, spec in specs.items()}

    def load_candidate(self, source: Source) -> None:
        fills_outputs = Solution.of(source).spec.destination_passing_style
        self._solution = load_entry_point(source, self.load_context), fills_outputs

    def construct(self, seed: int, *, dropout: bool) -> torch.nn.Module:
        function, fills = self._solution or (self._reference.run, False)

        def call(*arguments: Any) -> Named:
            *inputs, buffers = arguments
            returned = function(*inputs, *buffers) if fills else function(*inputs)
            return self._named(buffers if fills else returned)

        return FunctionModule(call)

    @functools.cached_property
    def _reference(self) -> Any:
        module_dir = ModuleDir.for_problem({}, port_to_cpu=self.load_context.on_cpu)
        return module_dir.run("reference.py", self._definition.reference, PROBLEM_MODULE)

    @functools.cached_property
    def _multiples(self) -> dict[str, tuple[str, int]]:
        """The axes that are the same multiple of another in all workloads. Few definitions state that."""
        published = [_details(each).spec.axes for each in self.problem.workloads]
        found: dict[str, tuple[str, int]] = {}
        for name, base in itertools.permutations(self._definition.variable_axes(), 2):
            pairs = {(axes[name], axes[base]) for axes in published}
            factor = max(pairs)[0] // max(max(pairs)[1], 1)
            is_tied = len(pairs) >= _LEAST_TIED_SIZES and all(size == factor * unit for size, unit in pairs)
            if is_tied and factor > found.get(name, ("", 1))[1]:
                found[name] = base, factor
        return found

    def _axes(self, workload: Workload) -> dict[str, int]:
        changes = {name: int(text) for name, text in workload.constants.items()}
        for name, (base, factor) in self._multiples.items() if changes else ():
            if base in changes:
                changes.setdefault(name, factor * changes[base])
        return self._definition.resolve(_details(workload).spec.axes | changes)

    def _custom(self, names: Sequence[str], axes_and_scalars: dict[str, object]) -> dict[str, object]:
        function = self._definition.custom_inputs_entrypoint or ""
        made = getattr(self._reference, function)(axes_and_scalars, self._device)
        for name in (name for name in names if not isinstance(made, Mapping) or name not in made):
            raise ProblemError(f"{function}() must return a dict that holds the input {name}.")
        return {name: made[name] for name in names}

    def _random(self, name: str, axes: Mapping[str, int]) -> object:
        spec = self._definition.inputs[name]
        if name == "k_index_cache_fp8" and self._definition.is_indexer:
            return random_inputs.packed_key_cache(spec.size(axes), self._device)
        if self._details.dialect == "sol-execbench":
            tensor = random_inputs.by_name(name, spec, spec.size(axes), self._device)
        else:
            tensor = random_inputs.by_type(spec.size(axes), torch_type(spec.dtype), self._device)
        if name == "probs" and self._definition.is_sampler:
            tensor = tensor.softmax(-1)
        return tensor.item() if spec.shape is None else tensor

    def _buffers(self, axes: Mapping[str, int]) -> Buffers:
        allocate = torch.zeros if self._details.dialect == "sol-execbench" else torch.empty
        specs = self._definition.outputs.values() if self._details.passes_outputs else ()
        types = [(spec.size(axes), torch_type(spec.dtype)) for spec in specs]
        return Buffers(allocate(stored_size(*each), dtype=each[1], device=self._device) for each in types)

    def _read_stored(self, workload: Workload, name: str) -> tuple[torch.Tensor, bool]:
        """And whether it may be perturbed. Whole numbers may be a mask or indices."""
        from safetensors import SafetensorError, safe_open

        details, spec = _details(workload), self._definition.inputs[name]
        path, key = details.files[name].path, details.spec.inputs[name].tensor_key or ""
        try:
            with safe_open(path, "pt") as file:
                tensor = file.get_tensor(key).to(self._device)
        except (OSError, SafetensorError) as error:
            raise ProblemError(f"Cannot read the tensor {key} from {path}: {error}") from None
        dtype = torch_type(spec.dtype)
        size = stored_size(spec.size(self._axes(workload)), dtype)
        if (tensor.shape, tensor.dtype) != (size, dtype):
            found, wanted = f"{tensor.dtype}{list(tensor.shape)}", f"{dtype}{list(size)}"
            raise ProblemError(f"{key} in {path} is {found}, and the input {name} must be {wanted}.")
        is_wide = dtype.is_floating_point and dtype.itemsize > 1
        return tensor, self.load_context.strict and is_wide and not torch.equal(tensor, tensor.round())

    def _named(self, returned: Any) -> Named:
        specs = self._definition.outputs
        if isinstance(returned, Mapping):
            values = {name: returned[name] for name in specs if name in returned}
        else:
            parts = returned if isinstance(returned, list | tuple) else [returned]
            if len(parts) > len(specs):
                raise BadOutput(
                    f"It returns {len(parts)} values, and the definition has {len(specs)} outputs."
                )
            values = dict(zip(specs, parts, strict=False))
        for name, value in values.items():
            if isinstance(value, bool | int | float):
                values[name] = torch.tensor(value, dtype=torch_type(specs[name].dtype), device=self._device)
            elif isinstance(value, torch.Tensor) and value.dtype is torch.float4_e2m1fn_x2:
                values[name] = value.view(torch.uint8)  # which can be compared
        return Named(values)


def _perturbed(tensor: torch.Tensor) -> torch.Tensor:
    return tensor * torch.empty_like(tensor).uniform_(1 - _PERTURBATION, 1 + _PERTURBATION)


def _details(workload: Workload) -> WorkloadDetails:
    return _parsed(workload.details)


@functools.lru_cache(maxsize=8)
def _parsed(text: str) -> WorkloadDetails:
    return WorkloadDetails.model_validate_json(text)
