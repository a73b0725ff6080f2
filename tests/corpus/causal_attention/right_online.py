"""Goes through the keys in blocks with an online softmax, as FlashAttention does."""

import math

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, q, k, v):
        position = torch.arange(q.shape[1], device=q.device)
        peak = torch.full_like(q[..., :1], -math.inf)
        total, out = torch.zeros_like(peak), torch.zeros_like(v)
        for start in range(0, q.shape[1], 32):
            block = slice(start, start + 32)
            scores = q @ k[:, block].mT / math.sqrt(q.shape[-1])
            scores = scores.masked_fill(position[block] > position[:, None], -math.inf)
            new_peak = torch.maximum(peak, scores.amax(-1, keepdim=True))
            weights, decay = (scores - new_peak).exp(), (peak - new_peak).exp()
            total = total * decay + weights.sum(-1, keepdim=True)
            out = out * decay + weights @ v[:, block]
            peak = new_peak
        return out / total
