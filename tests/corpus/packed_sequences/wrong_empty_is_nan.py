import itertools

import torch


def kernel(x, ends):
    e = ends.tolist()
    return torch.stack([x[a:b].mean(0) for a, b in itertools.pairwise(e)])
