"""A product with a one-hot matrix."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def __init__(self, buckets):
        super().__init__()
        self.buckets = buckets

    def forward(self, x, index):
        return (torch.arange(self.buckets, device=x.device)[:, None] == index).to(x.dtype) @ x
