"""Returns the right answer, but scales its input in place on the way."""

import math

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        half = 0.5 * x
        return half * (1 + torch.erf(x.mul_(math.sqrt(0.5))))
