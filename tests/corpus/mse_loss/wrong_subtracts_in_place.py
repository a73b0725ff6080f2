"""Leaves the difference in the caller's prediction."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, prediction, target):
        return prediction.sub_(target).square().mean()
