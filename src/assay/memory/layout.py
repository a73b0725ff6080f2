"""A tensor's dtype, shape and strides, validated because an untrusted worker may have sent them."""

import math

import torch
from pydantic import field_validator

from assay.memory.blocks import BadBlock, Block, bytes_at
from assay.memory.records import LayoutRecord

NAN_BYTE = 0xFF  # a fill that reads as NaN in the float types, and as -1 in the signed integers
_DTYPES = {
    str(value).removeprefix("torch."): value
    for value in vars(torch).values()
    if isinstance(value, torch.dtype) and "qint" not in str(value) and "quint" not in str(value)
}


class Layout(LayoutRecord):
    @field_validator("dtype")
    @classmethod
    def _known(cls, name: str) -> str:
        if name not in _DTYPES:
            raise ValueError("not a type of tensor that can be compared")
        return name

    @classmethod
    def from_record(cls, record: LayoutRecord) -> "Layout":
        if record.dtype not in _DTYPES:
            raise BadBlock("it names no type of tensor that can be compared")
        return cls(**dict(record))

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Layout":
        return cls(dtype=str(tensor.dtype)[6:], shape=tuple(tensor.shape), strides=tensor.stride())

    @property
    def element(self) -> torch.dtype:
        return _DTYPES[self.dtype]

    @property
    def span_bytes(self) -> int:
        """From the first element to the end of the last."""
        if 0 in self.shape:
            return 0
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * self.element.itemsize

    def view(self, block: Block, offset: int) -> torch.Tensor:
        """A tensor with a storage of its own, over the block's memory."""
        if len(self.shape) != len(self.strides) or math.prod(size or 1 for size in self.shape) >= 1 << 62:
            raise BadBlock("its shape and strides describe no tensor")
        if offset % self.element.itemsize or offset + self.span_bytes > block.size:
            raise BadBlock("it does not lie inside the memory that was named")
        storage = bytes_at(block.base + offset, self.span_bytes, block.device)
        return torch.empty(0, dtype=self.element, device=block.device).set_(
            storage, 0, self.shape, self.strides
        )

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


def raw_bytes(tensor: torch.Tensor) -> torch.Tensor:
    """A uint8 view of its whole storage."""
    return tensor.new_empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
