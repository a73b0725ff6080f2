"""The mean of each column."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return x.mean(0)


rows = 1531
cols = 67


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
