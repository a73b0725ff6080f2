"""Scans each block, and carries the total into the next."""

import torch
import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        blocks, carry = [], 0
        for block in x.split(256, 1):
            blocks.append(block.cumsum(1) + carry)
            carry = blocks[-1][:, -1:]
        return torch.cat(blocks, 1)
