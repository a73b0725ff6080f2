"""How many warps of a launch fit on one multiprocessor, by CUDA's rules of allocation."""

import math
from dataclasses import dataclass

_WARP, _REGISTER_UNIT, _SCHEDULERS = 32, 256, 4
_SHARED_UNIT, _RESERVED_SHARED = 128, 1024
_MOST_BLOCKS = {(7, 5): 16, (8, 6): 16, (8, 7): 16, (8, 9): 24, (12, 0): 24, (12, 1): 24}


@dataclass(frozen=True)
class Multiprocessor:
    capability: tuple[int, int]
    count: int
    threads: int
    registers: int
    shared_bytes: int


def occupancy(
    sm: Multiprocessor, *, blocks: int, threads: int, registers: int, shared_bytes: int
) -> tuple[float, str]:
    """The theoretical occupancy, from 0 to 1, and the resource that limits it."""
    warps, most_warps = math.ceil(threads / _WARP), sm.threads // _WARP
    warp_registers = _rounded_up(max(registers, 1) * _WARP, _REGISTER_UNIT)
    shared = _rounded_up(shared_bytes + _RESERVED_SHARED * (sm.capability >= (8, 0)), _SHARED_UNIT)
    fitting = {
        "block size": min(most_warps // warps, _MOST_BLOCKS.get(sm.capability, 32)),
        "registers": sm.registers // _SCHEDULERS // warp_registers * _SCHEDULERS // warps,
        "shared memory": sm.shared_bytes // max(shared, 1),
        "grid size": blocks / sm.count,
    }
    limit = min(fitting, key=fitting.__getitem__)
    share = fitting[limit] * warps / most_warps
    return share, limit if share < 1 else ""


def _rounded_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit
