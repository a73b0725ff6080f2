"""The index of each row's maximum."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return x.argmax(1)


rows = 499
cols = 331


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
