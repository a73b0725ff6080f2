"""The variance is the mean square less the squared mean."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x):
        mean = x.mean((0, 2, 3))
        variance = (x.square().mean((0, 2, 3)) - mean.square()).clamp_min(0)
        scale = self.norm.weight * torch.rsqrt(variance + self.norm.eps)
        shift = self.norm.bias - mean * scale
        return torch.addcmul(shift[:, None, None], x, scale[:, None, None])
