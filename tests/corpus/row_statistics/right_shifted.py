"""Shifts each row by its first element before it takes the variance."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.mean(1), (x - x[:, :1]).var(1), -(-x).amax(1)
