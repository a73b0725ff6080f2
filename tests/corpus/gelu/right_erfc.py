"""Uses the complementary error function, which does not cancel below zero."""

import math

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return 0.5 * x * torch.erfc(-x / math.sqrt(2))
