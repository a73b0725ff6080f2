"""An exclusive scan."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.cumsum(1) - x
