"""Scales the terms before it adds them."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return (x * (1 / x.shape[0])).sum(0)
