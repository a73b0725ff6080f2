"""Avoids overflow by clamping the logits."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        e = x.clamp(-50, 50).exp()
        return e / e.sum(1, keepdim=True)
