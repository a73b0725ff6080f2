"""Adds the bias after the activation."""

import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        self.linear = nn.Linear(features, outputs)

    def forward(self, x):
        return F.relu6(x @ self.linear.weight.T) + self.linear.bias
