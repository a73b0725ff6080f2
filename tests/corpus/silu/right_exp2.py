"""Divides once, and takes the exponential in base two."""

import math

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x / (1 + torch.exp2(-x * math.log2(math.e)))
