import pytest
from support.judging import RELU, candidate

import assay

SPILLING = '''
from torch.utils.cpp_extension import load_inline
source = """
__global__ void spilling(const float* x, float* y, int count) {
    float held[64];
    int i = blockIdx.x * 256 + threadIdx.x;
    if (i >= count) return;
    for (int k = 0; k < 64; ++k) held[(k + i) % 64] = fmaxf(x[i], 0.f) * (k == 0);
    y[i] = held[(i + count - count / 2 * 2) % 64];
}
torch::Tensor run(torch::Tensor x) {
    auto y = torch::empty_like(x);
    spilling<<<(x.numel() + 255) / 256, 256>>>(x.data_ptr<float>(), y.data_ptr<float>(), x.numel());
    return y;
}"""
extension = load_inline("spilling", "torch::Tensor run(torch::Tensor x);", source, functions=["run"])
import triton, triton.language as tl
@triton.jit
def copying(x, y, count, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + places, tl.load(x + places, places < count), places < count)
'''


@pytest.mark.gpu
@pytest.mark.exclusive
def test_own_kernels_show_their_resources_counters_and_code(gpu):
    forward = "y = torch.empty_like(x)\ncopying[(49,)](extension.run(x), y, x.numel(), BLOCK=256)\nreturn y"
    found = assay.profile(*gpu.write(RELU, candidate(forward, top=SPILLING)), ptx=True, sass=True)
    assert (found.status, found.warnings) == ("accepted", ()), found.reason + found.detail
    kernels = {each.id.partition("(")[0]: each for each in found.kernels}
    assert (kernels["spilling"].spill_bytes, kernels["copying"].spill_bytes) == (256, 0)
    assert (kernels["spilling"].block, kernels["spilling"].limited_by) == ((256, 1, 1), "grid size")
    assert all(name in listing for name in kernels for listing in (found.ptx, found.sass))
    assert [each.kernel.partition("(")[0] for each in found.counters] == ["spilling", "copying"]
