"""Reduces each block, then the blocks' results."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return torch.stack([block.logsumexp(1) for block in x.split(128, 1)]).logsumexp(0)
