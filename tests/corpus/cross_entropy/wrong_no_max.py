"""Takes exponentials without subtracting the maximum."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, logits, labels):
        return (logits.exp().sum(1).log() - logits.gather(1, labels[:, None])[:, 0]).mean()
