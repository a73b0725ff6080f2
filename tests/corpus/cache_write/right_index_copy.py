def kernel(k, cache, where):
    live = where >= 0
    k = k * 0.5
    cache.index_copy_(0, where[live], k[live])
    return k
