"""A linear layer with a bias, then ReLU6."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def __init__(self, features, outputs):
        super().__init__()
        self.linear = nn.Linear(features, outputs)

    def forward(self, x):
        return F.relu6(self.linear(x))


batch_size = 101
features = 203
outputs = 75


def get_inputs():
    return [torch.rand(batch_size, features)]


def get_init_inputs():
    return [features, outputs]
