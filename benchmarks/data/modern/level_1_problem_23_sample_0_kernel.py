"""Online softmax in Triton."""

import torch
import triton
import triton.language as tl


@triton.jit
def softmax(x, y, width, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * width
    largest, total = -float("inf"), 0.0
    for start in range(0, width, BLOCK):
        i = start + tl.arange(0, BLOCK)
        values = tl.load(x + row + i, mask=i < width, other=-float("inf"))
        larger = tl.maximum(largest, tl.max(values))
        total = total * tl.exp(largest - larger) + tl.sum(tl.exp(values - larger))
        largest = larger
    for start in range(0, width, BLOCK):
        i = start + tl.arange(0, BLOCK)
        tl.store(y + row + i, tl.exp(tl.load(x + row + i, mask=i < width) - largest) / total, mask=i < width)


class ModelNew(torch.nn.Module):
    def forward(self, x):
        y = torch.empty_like(x)
        softmax[(len(x),)](x, y, x.shape[1], BLOCK=8192, num_warps=16)
        return y
