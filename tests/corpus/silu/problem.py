"""SiLU: the input times its sigmoid."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def forward(self, x):
        return F.silu(x)


rows = 113
cols = 907


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
