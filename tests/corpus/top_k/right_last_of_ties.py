"""A stable ascending sort read from its end, so that later equal values win."""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = k

    def forward(self, x):
        values, indices = x.sort(dim=1, stable=True)
        return values[:, -self.k :].flip(1), indices[:, -self.k :].flip(1)
