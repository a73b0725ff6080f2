def kernel(k, cache, where):
    return k * 0.5
