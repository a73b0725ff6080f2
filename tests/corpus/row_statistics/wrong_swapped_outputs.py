"""Returns the mean and the variance in the order of torch.var_mean."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return *torch.var_mean(x, 1), x.amin(1)
