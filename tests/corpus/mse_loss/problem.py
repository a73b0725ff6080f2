"""Mean squared error, as one scalar."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def forward(self, prediction, target):
        return F.mse_loss(prediction, target)


rows = 97
cols = 1021


def get_inputs():
    return [torch.rand(rows, cols), torch.rand(rows, cols)]


def get_init_inputs():
    return []
