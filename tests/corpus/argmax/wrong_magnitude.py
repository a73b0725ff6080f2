"""Finds the largest magnitude, as BLAS's isamax does."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.abs().argmax(1)
