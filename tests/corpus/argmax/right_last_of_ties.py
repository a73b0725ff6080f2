"""Picks the last of equal maxima."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.shape[1] - 1 - x.flip(1).argmax(1)
