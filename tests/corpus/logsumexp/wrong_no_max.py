"""Takes exponentials without subtracting the maximum."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.exp().sum(1).log()
