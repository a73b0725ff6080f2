"""Never looks at the last column."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, x):
        return x[:, :-1].argmax(1)
