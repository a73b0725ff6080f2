"""A product with a vector of ones."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x @ x.new_ones(x.shape[1])
