"""Updates a running mean, block by block."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        mean, seen = x.new_zeros(x.shape[1]), 0
        for block in x.split(200):
            seen += len(block)
            mean += (block.mean(0) - mean) * (len(block) / seen)
        return mean
