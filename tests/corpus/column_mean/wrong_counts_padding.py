"""Divides by the padded number of rows."""

import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def forward(self, x):
        return F.pad(x, (0, 0, 0, -x.shape[0] % 32)).mean(0)
