"""A program copies each row."""

import torch.nn as nn
import triton
import triton.language as tl


@triton.jit
def lookup(ids_ptr, table_ptr, y_ptr, width, BLOCK: tl.constexpr):
    token = tl.program_id(0)
    col = tl.arange(0, BLOCK)
    row = tl.load(table_ptr + tl.load(ids_ptr + token) * width + col, mask=col < width)
    tl.store(y_ptr + token * width + col, row, mask=col < width)


class ModelNew(nn.Module):
    def __init__(self, vocabulary, width):
        super().__init__()
        self.table = nn.Embedding(vocabulary, width)

    def forward(self, ids):
        width = self.table.embedding_dim
        y = self.table.weight.new_empty(*ids.shape, width)
        lookup[(ids.numel(),)](ids, self.table.weight, y, width, BLOCK=triton.next_power_of_2(width))
        return y
