"""The inclusive prefix sum of each row."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return x.cumsum(1)


rows = 53
cols = 1237


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
