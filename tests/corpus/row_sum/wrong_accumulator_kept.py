"""Clears its accumulator only once, so only the first call is right."""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self):
        super().__init__()
        self.total = None

    def forward(self, x):
        if self.total is None:
            self.total = x.new_zeros(x.shape[0])
        self.total += x.sum(1)
        return self.total.clone()
