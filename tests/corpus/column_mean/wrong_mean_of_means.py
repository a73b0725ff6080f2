"""Gives the short last block the same weight as the others."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return torch.stack([block.mean(0) for block in x.split(200)]).mean(0)
