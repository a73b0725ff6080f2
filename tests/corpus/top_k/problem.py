"""The largest values of each row in descending order, and their indices."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, k):
        super().__init__()
        self.k = k

    def forward(self, x):
        values, indices = x.topk(self.k, 1)
        return values, indices


rows = 127
cols = 419
k = 5


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return [k]
