"""Reads, adds and writes back, so rows with one index overwrite each other."""

import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, buckets):
        super().__init__()
        self.buckets = buckets

    def forward(self, x, index):
        out = x.new_zeros(self.buckets, x.shape[1])
        out[index] += x
        return out
