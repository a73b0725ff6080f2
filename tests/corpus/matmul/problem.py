"""A matrix product in which no size is a multiple of a tile."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, a, b):
        return a @ b


rows = 131
depth = 259
cols = 97


def get_inputs():
    return [torch.rand(rows, depth), torch.rand(depth, cols)]


def get_init_inputs():
    return []
