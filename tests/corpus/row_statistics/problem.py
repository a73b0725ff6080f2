"""Three outputs: each row's mean, unbiased variance and minimum."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return x.mean(1), x.var(1), x.amin(1)


rows = 173
cols = 557


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
