"""Subtracts the first element in place of the maximum."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x[:, 0] + (x - x[:, :1]).exp().sum(1).log()
