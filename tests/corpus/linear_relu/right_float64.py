"""Computes the layer in double precision."""

import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        self.linear = nn.Linear(features, outputs)

    def forward(self, x):
        return (
            F.linear(x.double(), self.linear.weight.double(), self.linear.bias.double()).clamp(0, 6).float()
        )
