def kernel(k, cache, where):
    cache[where] = k
