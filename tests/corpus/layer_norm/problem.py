"""Layer normalisation, whose scale and shift start as ones and zeros."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, cols):
        super().__init__()
        self.norm = nn.LayerNorm(cols)

    def forward(self, x):
        return self.norm(x)


rows = 131
cols = 389


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return [cols]
