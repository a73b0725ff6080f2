"""The transpose of a matrix, as a contiguous copy."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return x.T.contiguous()


rows = 301
cols = 427


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
