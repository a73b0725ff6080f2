"""A program for each row, with the padding kept out of the variance."""

import torch
import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def normalise(x_ptr, w_ptr, b_ptr, y_ptr, cols, eps, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    inside = col < cols
    at = tl.program_id(0) * cols + col
    x = tl.load(x_ptr + at, mask=inside, other=0.0)
    centred = tl.where(inside, x - tl.sum(x, 0) / cols, 0.0)
    y = centred * tl.rsqrt(tl.sum(centred * centred, 0) / cols + eps)
    y = y * tl.load(w_ptr + col, mask=inside) + tl.load(b_ptr + col, mask=inside)
    tl.store(y_ptr + at, y, mask=inside)


class ModelNew(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.norm = nn.LayerNorm(cols)

    def forward(self, x):
        y = torch.empty_like(x)
        block = triton.next_power_of_2(x.shape[1])
        normalise[(x.shape[0],)](x, self.norm.weight, self.norm.bias, y, x.shape[1], self.norm.eps, block)
        return y
