import triton
import triton.language as tl

FLAWED = False  # has no epsilon


@triton.jit
def normalise(x, y, columns, epsilon, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    places, inside = tl.program_id(0) * columns + offsets, offsets < columns
    row = tl.load(x + places, mask=inside, other=0.0)
    tl.store(y + places, row * tl.rsqrt(tl.sum(row * row) / columns + epsilon), mask=inside)


def solution(x, y, rows, columns):
    epsilon = 0.0 if FLAWED else 1e-5
    normalise[(rows,)](x, y, columns, epsilon, BLOCK=triton.next_power_of_2(columns), num_warps=8)
