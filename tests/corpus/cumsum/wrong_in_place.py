"""Scans the caller's tensor in place."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.cumsum_(1)
