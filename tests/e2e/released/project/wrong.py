def kernel(x):
    return x * 2
