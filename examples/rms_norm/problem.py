"""RMS normalisation with a learned scale, written as six PyTorch operators."""

import torch


class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.scale = torch.nn.Parameter(torch.ones(width))

    def forward(self, x):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * self.scale


rows = 2048
width = 1000


def get_inputs():
    return [torch.rand(rows, width)]


def get_init_inputs():
    return [width]
