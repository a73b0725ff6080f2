"""The minimum starts at 1, which no stock input passes."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.mean(1), x.var(1), x.amin(1).clamp_max(1)
