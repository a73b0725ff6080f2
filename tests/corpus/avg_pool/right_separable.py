"""Averages along the rows, then along the columns."""

import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def forward(self, x):
        across = F.avg_pool2d(x, (1, 3), (1, 2), (0, 1), count_include_pad=False)
        return F.avg_pool2d(across, (3, 1), (2, 1), (1, 0), count_include_pad=False)
