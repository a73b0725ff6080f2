"""Cross-entropy of logits against integer labels."""

import torch
import torch.nn as nn
import torch.nn.functional as F


class Model(nn.Module):
    def forward(self, logits, labels):
        return F.cross_entropy(logits, labels)


batch_size = 131
classes = 1003


def get_inputs():
    return [torch.rand(batch_size, classes), torch.randint(0, classes, (batch_size,))]


def get_init_inputs():
    return []
