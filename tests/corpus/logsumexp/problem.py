"""The logarithm of each row's sum of exponentials."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return x.logsumexp(1)


rows = 149
cols = 773


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
