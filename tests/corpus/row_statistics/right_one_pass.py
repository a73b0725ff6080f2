"""The variance comes from the sum and the sum of squares."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        n = x.shape[1]
        total, squares = x.sum(1), x.square().sum(1)
        return total / n, (squares - total * total / n) / (n - 1), x.amin(1)
