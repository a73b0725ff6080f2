# A fixed number of rows cut at random places; an empty sequence is legal, and rare.
import itertools

import torch


def inputs(batch=4, total=4096, d=16):
    cuts = torch.randint(0, total + 1, (batch - 1,)).sort().values
    return torch.randn(total, d), torch.cat([torch.tensor([0]), cuts, torch.tensor([total])])


def reference(x, ends):
    e = ends.tolist()
    return torch.stack([x[a:b].sum(0) / max(b - a, 1) for a, b in itertools.pairwise(e)])
