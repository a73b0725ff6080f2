import sys

import pytest

import assay

# Only `launch` imports torch and starts CUDA, which takes seconds. So a prefix without a launch is
# quick, and so is a reduction that fails on a missing name.
SOURCE = """\
import triton, triton.language as tl

@triton.jit
def fine(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, 32), 1.0)

@triton.jit
def planted(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 1.0)

def launch(kernel):
    import torch
    kernel[(1,)](torch.empty(64, device="cuda"), 48)  # tl.arange needs a power of two

first = launch(fine)
second = launch(planted)
"""


@pytest.mark.gpu
def test_the_boundary_is_the_launch_and_the_reproducer_holds_its_kernel(tmp_path):
    source = tmp_path / "kernels.py"
    source.write_text(SOURCE)
    found = assay.bisect(source, candidate=f"{sys.executable} {{}}", out=tmp_path / "out")
    assert (found.status, found.failure) == ("found", "error"), found.reason
    assert (found.boundary.completed_prefix, found.boundary.first_failing_prefix) == (5, 6), found.reason
    assert found.reproducer.definitions == (1, 3, 4, 6)
