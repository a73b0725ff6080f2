"""A notebook's objects, with their tensors on the GPU."""

import pytest
from support.judging import expect, run_cell

pytestmark = pytest.mark.gpu


def test_a_tuned_triton_kernel_from_a_cell_is_compiled_from_its_source(gpu):
    pytest.importorskip("triton")
    cell = run_cell("""
        import triton
        import triton.language as tl

        FACTOR = tl.constexpr(2.0)

        @triton.jit
        def scaled(value):
            return value * FACTOR

        @triton.autotune([triton.Config({"BLOCK": size}) for size in (256, 1024)], key=["count"])
        @triton.jit
        def double(x, y, count, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(y + at, scaled(tl.load(x + at, mask=at < count)), mask=at < count)

        def kernel(x):
            y, count = torch.empty_like(x), x.numel()
            double[lambda meta: (triton.cdiv(count, meta["BLOCK"]),)](x, y, count)
            return y

        x = torch.randn(64, 1000, device="cuda")
        kernel(x)  # as its author would, which fills Triton's caches
    """)
    verdict = expect(gpu.judge_callables(lambda x: 2 * x, cell.kernel, [cell.x]), "accepted")
    assert not verdict.lacks_own_kernel


def test_examples_and_held_tensors_on_the_gpu_keep_their_form(gpu):
    cell = run_cell("""
        DEVICE = torch.device("cuda", 0)
        x = torch.randn(128, 64, device=DEVICE).half().t()
        norm = nn.LayerNorm(128).to(DEVICE).half()
        shift = torch.randn(128).half()

        def reference(x, scale):
            return norm(x) * scale + shift

        def kernel(x, scale):
            assert (x.device, shift.device, x.dtype, x.stride()) == (DEVICE, DEVICE, torch.float16, (1, 64))
            return shift + scale * F.layer_norm(x, [128], norm.weight, norm.bias)
    """)
    expect(gpu.judge_callables(cell.reference, cell.kernel, [cell.x, 3]), "accepted")
    expect(gpu.judge_callables(cell.reference, lambda x, scale: x * scale, [cell.x, 3]), "wrong_answer")
