"""Clears and refills one buffer of its own."""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, buckets):
        super().__init__()
        self.buckets = buckets
        self.out = None

    def forward(self, x, index):
        if self.out is None or self.out.shape[1] != x.shape[1]:
            self.out = x.new_empty(self.buckets, x.shape[1])
        return self.out.zero_().index_add_(0, index, x)
