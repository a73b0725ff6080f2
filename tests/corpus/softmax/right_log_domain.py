"""The exponential of the log-softmax."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x.log_softmax(1).exp()
