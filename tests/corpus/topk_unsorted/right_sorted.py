def kernel(x):
    return x.topk(32, dim=-1).indices
