"""RMS normalisation, with a scale that is a bare parameter of ones."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(cols))

    def forward(self, x):
        return x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-5) * self.weight


rows = 157
cols = 613


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return [cols]
