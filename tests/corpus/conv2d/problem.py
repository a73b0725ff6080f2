"""A 3 by 3 convolution with a bias and one pixel of zero padding."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, channels, filters):
        super().__init__()
        self.conv = nn.Conv2d(channels, filters, 3, padding=1)

    def forward(self, x):
        return self.conv(x)


batch_size = 3
channels = 7
filters = 11
height = 29
width = 31


def get_inputs():
    return [torch.rand(batch_size, channels, height, width)]


def get_init_inputs():
    return [channels, filters]
