import sys

import pytest

import assay

KERNEL = """
@triton.jit
def {name}(x, BLOCK: tl.constexpr):
    at = tl.arange(0, {size})
    tl.store(x + at, tl.load(x + at) + 1)
"""


@pytest.mark.gpu
def test_the_boundary_is_the_launch_and_the_reproducer_holds_its_kernel(tmp_path):
    sizes = {"first": "32", "planted": "BLOCK", "last": "64"}
    source = tmp_path / "kernels.py"
    source.write_text(
        "import sys\nimport torch\nimport triton\nimport triton.language as tl\n"
        + "".join(KERNEL.format(name=name, size=size) for name, size in sizes.items())
        + 'x = torch.zeros(64, device="cuda")\n'
        + "".join(f"{name}[(1,)](x, int(sys.argv[1]))\n" for name in sizes)
    )
    accepted, candidate = (f"{sys.executable} {{}} {block}" for block in (32, 48))
    found = assay.bisect(source, accepted=accepted, candidate=candidate, out=tmp_path / "out")
    assert (found.status, found.boundary.first_failing_prefix) == ("found", 10)
    assert found.reproducer.definitions == (1, 2, 3, 4, 6, 8, 10)
