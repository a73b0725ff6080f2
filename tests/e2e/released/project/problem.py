import torch

WORKLOADS = [{"size": 8}]


def inputs(size=8, rows=2):
    return (torch.rand(rows, size),)


def reference(x):
    return x.abs() * 2
