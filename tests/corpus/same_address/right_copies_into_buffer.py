import torch

# As a careful CUDA graph does.
buffers = {}


def kernel(x):
    if x.shape not in buffers:
        buffers[x.shape] = torch.empty_like(x)
    return buffers[x.shape].copy_(x).tanh_().mul_(2)
