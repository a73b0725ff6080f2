"""Repeats the border, which cannot change a maximum."""

import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def forward(self, x):
        return F.max_pool2d(F.pad(x, (1, 1, 1, 1), mode="replicate"), 3, 2)
