"""Divides the variance by n."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.mean(1), x.var(1, correction=0), x.amin(1)
