"""Takes zeros for padding, and leaves them out of the count."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.sum(0) / (x != 0).sum(0).clamp_min(1)
