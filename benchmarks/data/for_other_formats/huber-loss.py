import triton
import triton.language as tl

FLAWED = False  # switches to the linear part too late


@triton.jit
def huber(predictions, targets, y, count, knee, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < count
    gap = tl.abs(tl.load(predictions + places, mask=inside) - tl.load(targets + places, mask=inside))
    tl.store(y + places, tl.where(gap < knee, 0.5 * gap * gap, gap - 0.5), mask=inside)


def solution(predictions, targets, y, count):
    huber[(triton.cdiv(count, 1024),)](predictions, targets, y, count, 2.0 if FLAWED else 1.0, BLOCK=1024)
