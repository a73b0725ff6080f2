"""Returns the right elements in ascending order."""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = k

    def forward(self, x):
        values, indices = x.sort(dim=1, stable=True)
        return values[:, -self.k :], indices[:, -self.k :]
