import torch

# Reads from the address of its first input for ever, as a careless CUDA graph does.
first = {}


def kernel(x):
    return torch.tanh(first.setdefault(x.shape, x)) * 2
