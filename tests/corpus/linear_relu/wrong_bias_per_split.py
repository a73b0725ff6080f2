"""Each half of a split-K product adds the bias."""

import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        self.linear = nn.Linear(features, outputs)

    def forward(self, x):
        halves = zip(x.chunk(2, 1), self.linear.weight.chunk(2, 1), strict=True)
        return F.relu6(sum(F.linear(part, weight, self.linear.bias) for part, weight in halves))
