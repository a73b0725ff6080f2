"""Rounds the operands to half precision, and accumulates in single."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, a, b):
        return a.half().float() @ b.half().float()
