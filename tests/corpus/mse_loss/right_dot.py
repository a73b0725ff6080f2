"""The dot product of the difference with itself."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, prediction, target):
        error = (prediction - target).flatten()
        return error.dot(error) / error.numel()
