"""Counts the bytes and the operations of one call, from the operators that it dispatches."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, get_args

import torch

from assay.checks.observer import OperatorObserver
from assay.roof import formulas
from assay.roof.work import MOST_UNCOUNTED, Work
from assay.verdict import Arithmetic

NATIVE_CODE = "code outside torch"
_TYPES: dict[torch.dtype, Arithmetic] = {
    torch.float64: "fp64",
    torch.complex128: "fp64",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
}


class _Operator(NamedTuple):
    name: str
    parameters: tuple[str, ...]
    written: frozenset[str]
    is_view: bool
    is_pointwise: bool


class WorkCounter(OperatorObserver):
    def __init__(self, inputs: Sequence[torch.Tensor], module: torch.nn.Module) -> None:
        super().__init__()
        attributes = [value for each in module.modules() for value in vars(each).values()]
        self._sources = list(_tensors([*inputs, *module.parameters(), *module.buffers(), *attributes]))
        self._inputs = {_storage(each) for each in inputs}
        self._sizes = Counter[int]()
        for each in self._sources:
            self._sizes[_storage(each)] += _bytes(each)
        self._read, self._written = Counter[int](), Counter[int]()
        self._unwritten: set[int] = set()
        self._products: list[tuple[float, Arithmetic]] = []
        self._other_flops = 0.0
        self._uncounted: set[str] = set()
        self._skips_data = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if not (operator := _describe(func)).is_view:
            arguments = {**dict(zip(operator.parameters, args, strict=False)), **(kwargs or {})}
            results = list(_tensors([result, *map(arguments.get, operator.written)]))
            try:
                self._count_bytes(operator, arguments, results)
                self._count_flops(operator, arguments, results)
            except (LookupError, AttributeError, TypeError, RuntimeError):  # another overload, or no storage
                self._uncounted.add(operator.name)
        return result

    def work(self, outputs: Iterable[torch.Tensor]) -> Work:
        new = [each for each in _tensors(outputs) if _storage(each) not in self._sizes]
        read, written = self._read & self._sizes, (self._written & self._sizes).total()
        if (self._sizes and not read) or any(_storage(each) in self._unwritten for each in new):
            self._uncounted.add(NATIVE_CODE)
        if NATIVE_CODE in self._uncounted:
            read = self._sizes - self._written
        written += sum(map(_bytes, new))
        is_certain = not (self._skips_data or self._uncounted)
        certain = written + sum(size for storage, size in read.items() if storage in self._inputs)
        is_copy = is_certain and not (self._products or self._other_flops)
        is_product = is_certain and len(self._products) == 1 and read.keys() <= self._inputs
        return Work(
            bytes=read.total() + written,
            certain_bytes=certain * is_certain,
            matrix_flops=sum(flops for flops, _ in self._products),
            other_flops=self._other_flops,
            arithmetic=self._arithmetic(),
            shape="copy" if is_copy else "product" if is_product and not self._other_flops else "other",
            uncounted=tuple(name[:100] for name in sorted(self._uncounted)[:MOST_UNCOUNTED]),
        )

    def _count_bytes(
        self, operator: _Operator, arguments: dict[str, Any], results: Sequence[torch.Tensor]
    ) -> None:
        name = operator.name
        self._skips_data |= name in formulas.GATHERS or name in formulas.SCATTERS or name in formulas.MASKS
        for position, (parameter, value) in enumerate(arguments.items()):
            for tensor in _tensors([value]):
                storage, size, is_written = _storage(tensor), _bytes(tensor), parameter in operator.written
                if position == 0 and name in formulas.GATHERS:
                    size = results[0].nbytes
                elif is_written and name in formulas.SCATTERS:
                    size = formulas.scattered_elements(arguments) * tensor.itemsize
                if is_written:
                    self._unwritten.discard(storage)
                    self._written[storage] += size * (storage in self._sizes)
                is_replaced = is_written and (name == "copy" or name in formulas.SCATTERS or position > 0)
                if not (is_replaced or name in formulas.FILLS):
                    self._read[storage] += size * (storage in self._sizes)
                    if storage in self._unwritten:
                        self._uncounted.add(NATIVE_CODE)
        for tensor in results:
            is_unwritten = name in formulas.UNWRITTEN and tensor.numel()
            (self._unwritten.add if is_unwritten else self._unwritten.discard)(_storage(tensor))

    def _count_flops(
        self, operator: _Operator, arguments: dict[str, Any], results: Sequence[torch.Tensor]
    ) -> None:
        name = operator.name
        if not results:  # such as the size of a tensor, or its one value
            return
        if name in formulas.MATRIX:
            operand = next(_tensors(arguments.values()))
            flops = formulas.MATRIX[name](arguments, results[0]) * (4 if operand.is_complex() else 1)
            self._products.append((flops, _product_type(name, operand)))
        elif (
            other := formulas.other_flops(name, arguments, results[0], pointwise=operator.is_pointwise)
        ) is None:
            self._uncounted.add(name)
        else:
            self._other_flops += other

    def _arithmetic(self) -> Arithmetic:
        """A reference often widens narrow inputs, which tensor cores multiply exactly as they are."""
        floats = [each for each in self._sources if each.is_floating_point()]
        types = [_type(max(floats, key=torch.Tensor.numel).dtype)] if floats else []
        types += [max(self._products)[1]] if self._products else []
        return max(types, key=get_args(Arithmetic).index, default="fp32")


@functools.cache
def _describe(func: Any) -> _Operator:
    schema = func._schema
    written = frozenset(
        each.name for each in schema.arguments if each.alias_info and each.alias_info.is_write
    )
    name = schema.name.removeprefix("aten::")
    is_view = func.is_view or torch.Tag.inplace_view in func.tags or name.startswith(("prim", "profiler"))
    return _Operator(
        name=name if name.endswith("__") else name.removesuffix("_"),
        parameters=tuple(each.name for each in schema.arguments),
        written=written,
        is_view=is_view,
        is_pointwise=torch.Tag.pointwise in func.tags,
    )


def _tensors(values: Iterable[Any]) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _tensors(value)
        elif isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
            yield value


def _storage(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _bytes(tensor: torch.Tensor) -> int:
    """An expanded axis counts once."""
    repeats = [size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if not stride]
    return tensor.nbytes // max(1, torch.Size(repeats).numel())


def _type(dtype: torch.dtype) -> Arithmetic:
    return "fp8" if dtype.itemsize == 1 else _TYPES.get(dtype, "fp32")


def _product_type(name: str, operand: torch.Tensor) -> Arithmetic:
    backend = torch.backends.cudnn if "convolution" in name or "rnn" in name else torch.backends.cuda.matmul
    is_tf32 = operand.is_cuda and operand.dtype is torch.float32 and backend.allow_tf32
    return "tf32" if is_tf32 else _type(operand.dtype)
