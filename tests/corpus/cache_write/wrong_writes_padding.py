def kernel(k, cache, where):
    k = k * 0.5
    cache[where] = k
    return k
