"""Fetches each distinct row once."""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, vocabulary, width):
        super().__init__()
        self.table = nn.Embedding(vocabulary, width)

    def forward(self, ids):
        distinct, where = ids.unique(return_inverse=True)
        return self.table.weight[distinct][where]
