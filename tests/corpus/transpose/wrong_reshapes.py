"""Copies the elements in their old order into the new shape."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.reshape(x.shape[1], x.shape[0]).clone()
