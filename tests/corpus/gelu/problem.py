"""GELU in its exact form, with the error function."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def forward(self, x):
        return F.gelu(x)


rows = 97
cols = 1031


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
