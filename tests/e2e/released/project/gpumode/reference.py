import torch


def generate_input(size, seed):
    return torch.rand(size, generator=torch.Generator().manual_seed(seed))


def ref_kernel(data):
    return data * 2


def check_implementation(data, output):
    return torch.allclose(output, ref_kernel(data)), "It differs."
