"""Normalises with the running statistics, as in inference."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.norm = nn.BatchNorm2d(channels)

    def forward(self, x):
        variance, mean = self.norm.running_var, self.norm.running_mean
        scale = self.norm.weight * torch.rsqrt(variance + self.norm.eps)
        shift = self.norm.bias - mean * scale
        return torch.addcmul(shift[:, None, None], x, scale[:, None, None])
