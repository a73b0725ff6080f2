"""Keeps elements with the probability of dropping them."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.dropout = nn.Dropout(rate)

    def forward(self, x):
        y = torch.tanh(x)
        if not self.training:
            return y
        keep = torch.rand_like(y) < self.dropout.p
        return y * keep / (1 - self.dropout.p)
