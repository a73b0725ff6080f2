"""Writes every answer into one buffer of its own."""

import math

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = None

    def forward(self, x):
        if self.out is None or self.out.shape != x.shape:
            self.out = torch.empty_like(x)
        return torch.mul(0.5 * x, 1 + torch.erf(x / math.sqrt(2)), out=self.out)
