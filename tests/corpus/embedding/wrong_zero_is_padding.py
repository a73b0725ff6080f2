"""Takes id 0 for padding, and gives it zeros."""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, vocabulary, width):
        super().__init__()
        self.table = nn.Embedding(vocabulary, width)

    def forward(self, ids):
        return self.table(ids) * (ids != 0)[..., None]
