"""The loop stops one column early."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x[:, :-1].sum(1)
