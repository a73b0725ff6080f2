"""Scaled dot-product attention in which no position sees a later one."""

import math

import torch
import torch.nn as nn


class Model(nn.Module):
    def forward(self, q, k, v):
        scores = q @ k.mT / math.sqrt(q.shape[-1])
        future = torch.ones_like(scores[0], dtype=torch.bool).triu(1)
        return scores.masked_fill(future, -math.inf).softmax(-1) @ v


heads = 6
length = 83
head_size = 24


def get_inputs():
    return [torch.rand(heads, length, head_size) for _ in range(3)]


def get_init_inputs():
    return []
