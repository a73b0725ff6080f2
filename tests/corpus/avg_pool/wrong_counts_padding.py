"""Always divides by nine."""

import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def forward(self, x):
        return F.avg_pool2d(x, 3, 2, 1)
