"""Clamps the probability before the logarithm, which caps large losses."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, logits, labels):
        return -logits.softmax(1).gather(1, labels[:, None]).clamp_min(1e-12).log().mean()
