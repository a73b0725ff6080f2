"""Folds the bias into the product, against a column of ones."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        self.linear = nn.Linear(features, outputs)

    def forward(self, x):
        weight = torch.cat([self.linear.weight, self.linear.bias[:, None]], 1)
        return (F.pad(x, (0, 1), value=1.0) @ weight.T).clamp(0, 6)
