"""Transposes strips of 64 rows and joins them."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return torch.cat([strip.T for strip in x.split(64)], 1)
