"""Divides each window's sum by the sum of a mask of ones."""

import torch
import torch.nn as nn
import torch.nn.functional as F


def window_sums(x):
    return F.pad(x, (1, 1, 1, 1)).unfold(2, 3, 2).unfold(3, 3, 2).sum((-2, -1))


class ModelNew(nn.Module):
    def forward(self, x):
        return window_sums(x) / window_sums(torch.ones_like(x[:1, :1]))
