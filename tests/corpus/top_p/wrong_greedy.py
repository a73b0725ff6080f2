def kernel(p):
    return p.argmax(-1)
