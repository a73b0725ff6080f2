"""Pools along the rows, then along the columns."""

import math

import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def forward(self, x):
        padded = F.pad(x, (1, 1, 1, 1), value=-math.inf)
        return padded.unfold(3, 3, 2).amax(-1).unfold(2, 3, 2).amax(-1)
