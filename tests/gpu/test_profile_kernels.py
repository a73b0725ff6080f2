import pytest
from support.judging import RELU, candidate, expect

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


@pytest.mark.gpu
def test_a_verdict_records_launches_and_its_feedback_names_the_spill(gpu):
    forward = "y = torch.empty_like(x)\ncopying[(49,)](extension.run(x), y, x.numel(), BLOCK=256)\nreturn y"
    verdict = expect(gpu.judge(RELU, candidate(forward, top=SPILLING)), "accepted")
    launches = {each.id.partition("(")[0]: each.launches for each in verdict.own_kernels.kernels}
    spilling, copying = launches["spilling"], launches["copying"]
    assert verdict.own_kernels.needed
    assert (spilling.count, spilling.blocks, spilling.threads, spilling.spill_bytes) == (1, 49, 256, 256)
    assert (copying.count, copying.blocks, copying.threads, copying.spill_bytes) == (1, 49, 128, 0)
    assert 0 < spilling.registers < 256
    assert "spilling spills" in assay.feedback(verdict)
