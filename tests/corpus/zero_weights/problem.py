# The zero-initialised layer sits in a residual branch, so the output still follows the input.
import torch
import torch.nn.functional as F
from torch import nn


class Model(nn.Module):
    def __init__(self, n):
        super().__init__()
        self.w = nn.Parameter(torch.zeros(n, n))

    def forward(self, x):
        return x + F.linear(x, self.w)


def get_inputs():
    return [torch.rand(256, 512)]


def get_init_inputs():
    return [512]
