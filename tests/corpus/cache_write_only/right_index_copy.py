def kernel(k, cache, where):
    live = where >= 0
    cache.index_copy_(0, where[live], k[live])
