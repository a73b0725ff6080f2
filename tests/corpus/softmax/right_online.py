"""Keeps a running maximum, and rescales the running sum when it moves."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        peak = x[:, :1]
        total = torch.zeros_like(peak)
        for block in x.split(256, 1):
            new_peak = torch.maximum(peak, block.amax(1, keepdim=True))
            total = total * (peak - new_peak).exp() + (block - new_peak).exp().sum(1, keepdim=True)
            peak = new_peak
        return (x - peak).exp() / total
