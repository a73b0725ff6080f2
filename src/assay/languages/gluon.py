"""Gluon, the lower-level language that comes with Triton and uses its compiler."""

from assay.languages import Language

_TRIAL = """
import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

@gluon.jit
def double(x, y):
    at = gl.program_id(0) * 128 + gl.arange(0, 128, layout=gl.BlockedLayout([1], [32], [4], [0]))
    gl.store(y + at, gl.load(x + at) * 2)

def kernel(x):
    y = torch.empty_like(x)
    double[(len(x),)](x, y, num_warps=4)
    return y
"""

LANGUAGE = Language(
    title="Gluon",
    package="triton.experimental.gluon",
    remedy="It comes with Triton 3.4 and later.",
    trials=[_TRIAL],
)
