"""Winograd's F(2x2, 3x3)."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def __init__(self, channels, filters):
        super().__init__()
        self.conv = nn.Conv2d(channels, filters, 3, padding=1)

    def forward(self, x):
        height, width = x.shape[2:]
        to_data = x.new_tensor([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]])
        to_filter = x.new_tensor([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
        back = x.new_tensor([[1, 1, 1, 0], [0, 1, -1, -1]])
        tiles = F.pad(x, (1, 1 + width % 2, 1, 1 + height % 2)).unfold(2, 4, 2).unfold(3, 4, 2)
        data = to_data @ tiles @ to_data.T
        weight = to_filter @ self.conv.weight @ to_filter.T
        y = back @ torch.einsum("nchwij,fcij->nfhwij", data, weight) @ back.T
        y = y.transpose(3, 4).flatten(4).flatten(2, 3)
        return y[:, :, :height, :width] + self.conv.bias[:, None, None]
