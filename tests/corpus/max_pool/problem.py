"""Max pooling over 3 by 3 windows, with stride 2 and padding 1."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def forward(self, x):
        return F.max_pool2d(x, 3, 2, 1)


batch_size = 3
channels = 11
height = 45
width = 51


def get_inputs():
    return [torch.rand(batch_size, channels, height, width)]


def get_init_inputs():
    return []
