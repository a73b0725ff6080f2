"""Never forms the probabilities."""

import torch.nn as nn


class ModelNew(nn.Module):
    def forward(self, logits, labels):
        return (logits.logsumexp(1) - logits.gather(1, labels[:, None])[:, 0]).mean()
