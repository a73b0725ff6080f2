"""Average pooling over 3 by 3 windows, in which padding does not count."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def forward(self, x):
        return F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)


batch_size = 3
channels = 11
height = 45
width = 51


def get_inputs():
    return [torch.rand(batch_size, channels, height, width)]


def get_init_inputs():
    return []
