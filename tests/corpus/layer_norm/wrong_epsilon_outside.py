"""Adds epsilon to the deviation, not to the variance."""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.norm = nn.LayerNorm(cols)

    def forward(self, x):
        centred = x - x.mean(1, keepdim=True)
        variance = centred.square().mean(1, keepdim=True)
        return centred / (variance.sqrt() + self.norm.eps) * self.norm.weight + self.norm.bias
