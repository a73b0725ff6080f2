# NaN at zero.


def kernel(z):
    return z / z.abs()
