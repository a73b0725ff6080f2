"""Works in base two, as GPU kernels do."""

import math

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        peak = x.amax(1)
        return peak + torch.exp2((x - peak[:, None]) / math.log(2)).sum(1).log2() * math.log(2)
