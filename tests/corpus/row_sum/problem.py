"""The sum of each row."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return x.sum(1)


rows = 37
cols = 5003


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
