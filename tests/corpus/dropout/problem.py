"""Tanh, then dropout in training mode."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.dropout = nn.Dropout(rate)

    def forward(self, x):
        return self.dropout(torch.tanh(x))


rows = 211
cols = 467
rate = 0.2


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return [rate]
