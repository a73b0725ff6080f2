"""A linear layer on tensor cores with its epilogue fused, in Triton, autotuned."""

import torch
import triton
import triton.language as tl


@triton.autotune([triton.Config({"TILE": tile}, num_warps=tile // 16) for tile in (64, 128)], key=["n", "k"])
@triton.jit
def layer(x, weight, bias, y, m, n, k, multiplier, slope, TILE: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, k, 32):
        i = start + tl.arange(0, 32)
        left = tl.load(x + rows * k + i[None, :], mask=(rows < m) & (i[None, :] < k), other=0)
        right = tl.load(weight + columns * k + i[:, None], mask=(columns < n) & (i[:, None] < k), other=0)
        total = tl.dot(left, right, total, input_precision="tf32")
    total = (total + tl.load(bias + columns, mask=columns < n)) * multiplier
    total = tl.where(total > 0, total, total * slope)
    tl.store(y + rows * n + columns, total, mask=(rows < m) & (columns < n))


class ModelNew(torch.nn.Module):
    def __init__(self, in_features, out_features, multiplier, negative_slope):
        super().__init__()
        self.gemm = torch.nn.Linear(in_features, out_features)
        self.epilogue = multiplier, negative_slope

    def forward(self, x):
        m, (n, k) = len(x), self.gemm.weight.shape
        y = x.new_empty(m, n)

        def grid(meta):
            return triton.cdiv(m, meta["TILE"]), triton.cdiv(n, meta["TILE"])

        layer[grid](x, self.gemm.weight, self.gemm.bias, y, m, n, k, *self.epilogue)
        return y
