"""The Hillis-Steele scan."""

import torch.nn as nn
import torch.nn.functional as F


class ModelNew(nn.Module):
    def forward(self, x):
        step = 1
        while step < x.shape[1]:
            x = x + F.pad(x[:, :-step], (step, 0))
            step *= 2
        return x
