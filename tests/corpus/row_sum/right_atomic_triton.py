"""Each block adds its share to the row's total atomically."""

import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def row_sum(x_ptr, y_ptr, cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    at = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * cols + at, mask=at < cols, other=0.0)
    tl.atomic_add(y_ptr + row, tl.sum(x, 0))


class ModelNew(nn.Module):
    def forward(self, x):
        y = x.new_zeros(x.shape[0])
        row_sum[(x.shape[0], triton.cdiv(x.shape[1], 512))](x, y, x.shape[1], BLOCK=512)
        return y
