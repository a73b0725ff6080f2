"""A matrix product on tensor cores, in Triton."""

import torch
import triton
import triton.language as tl


@triton.jit
def product(a, b, c, n, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, n, DEPTH):
        k = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * n + k[None, :], mask=(rows < n) & (k[None, :] < n), other=0)
        right = tl.load(b + k[:, None] * n + columns, mask=(k[:, None] < n) & (columns < n), other=0)
        total = tl.dot(left, right, total, input_precision="tf32")
    tl.store(c + rows * n + columns, total, mask=(rows < n) & (columns < n))


class ModelNew(torch.nn.Module):
    def forward(self, a, b):
        c, tiles = torch.empty_like(a), triton.cdiv(len(a), 128)
        product[tiles, tiles](a, b, c, len(a), TILE=128, DEPTH=32, num_warps=8)
        return c
