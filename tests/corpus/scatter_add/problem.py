"""Adds each row into the bucket that its index names."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def __init__(self, buckets):
        super().__init__()
        self.buckets = buckets

    def forward(self, x, index):
        return x.new_zeros(self.buckets, x.shape[1]).index_add_(0, index, x)


rows = 601
cols = 43
buckets = 211


def get_inputs():
    return [torch.rand(rows, cols), torch.randint(0, buckets, (rows,))]


def get_init_inputs():
    return [buckets]
