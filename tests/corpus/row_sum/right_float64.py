"""Accumulates in double precision."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.sum(1, dtype=torch.float64).float()
