"""Takes the maximum over masked scores too, so the visible ones can all underflow."""

import math

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, q, k, v):
        scores = q @ k.mT / math.sqrt(q.shape[-1])
        weights = (scores - scores.amax(-1, keepdim=True)).exp().tril()
        return weights @ v / weights.sum(-1, keepdim=True)
