"""Leaves tl.dot at its default, which is TF32 from Ampere on."""

import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def matmul(a_ptr, b_ptr, c_ptr, rows, depth: tl.constexpr, cols, TILE: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    j = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, depth, TILE):
        k = start + tl.arange(0, TILE)
        a = tl.load(a_ptr + i * depth + k[None, :], mask=(i < rows) & (k[None, :] < depth), other=0.0)
        b = tl.load(b_ptr + k[:, None] * cols + j, mask=(k[:, None] < depth) & (j < cols), other=0.0)
        total += tl.dot(a, b)
    tl.store(c_ptr + i * cols + j, total, mask=(i < rows) & (j < cols))


class ModelNew(nn.Module):
    def forward(self, a, b):
        (rows, depth), cols = a.shape, b.shape[1]
        c = a.new_empty(rows, cols)
        matmul[(triton.cdiv(rows, 32), triton.cdiv(cols, 32))](a, b, c, rows, depth, cols, TILE=32)
        return c
