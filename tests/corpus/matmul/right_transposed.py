"""Computes the transposed product and turns it back."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, a, b):
        return (b.T @ a.T).T.contiguous()
