"""Softmax over each row."""

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, x):
        return x.softmax(1)


rows = 67
cols = 1531


def get_inputs():
    return [torch.rand(rows, cols)]


def get_init_inputs():
    return []
