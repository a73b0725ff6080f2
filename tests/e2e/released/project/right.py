import torch
from factor import FACTOR


def kernel(x):
    return torch.abs(x) * FACTOR
