"""Adds up the products of four slices of the inner axis."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, a, b):
        return sum(left @ right for left, right in zip(a.chunk(4, 1), b.chunk(4), strict=True))
