"""Unfolds the patches and multiplies matrices."""

import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def __init__(self, channels, filters):
        super().__init__()
        self.conv = nn.Conv2d(channels, filters, 3, padding=1)

    def forward(self, x):
        y = self.conv.weight.flatten(1) @ F.unfold(x, 3, padding=1) + self.conv.bias[:, None]
        return y.unflatten(2, x.shape[2:])
