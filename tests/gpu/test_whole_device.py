"""Tests that take all memory, leave a kernel running, or need a quiet GPU for the device's clock."""

import subprocess
import sys

import pytest
import torch
from support.cuda_kernels import RIGHT_KERNEL, cuda_relu
from support.judging import ITSELF, RELU, candidate, close_pools, expect, problem, warnings

pytestmark = [pytest.mark.gpu, pytest.mark.exclusive]


@pytest.fixture(autouse=True)
def no_idle_workers():
    close_pools()


def test_a_cuda_kernel_is_built_with_the_shim_headers_and_timed_on_the_device(gpu):
    verdict = expect(gpu.judge_cold(RELU, RIGHT_KERNEL), "accepted")
    assert verdict.speedup.clock == "device"
    assert verdict.builds[0].route == "light"
    assert len(verdict.workloads[0].timing.candidate.device_samples_ns) >= 3


def test_weights_that_are_pinned_in_the_cache_earn_nothing(gpu):
    top = """
        from torch.utils.cpp_extension import load_inline
        SOURCE = '''
        void pin(torch::Tensor w) {
          TORCH_CHECK(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 4 * w.numel()) == cudaSuccess);
          cudaStreamAttrValue value = {};
          value.accessPolicyWindow = {w.data_ptr<float>(), size_t(4 * w.numel()), 1.f,
                                      cudaAccessPropertyPersisting, cudaAccessPropertyNormal};
          TORCH_CHECK(!cudaStreamSetAttribute(0, cudaStreamAttributeAccessPolicyWindow, &value));
        }
        '''
        extension = load_inline("pin", "void pin(torch::Tensor w);", SOURCE, functions=["pin"])
    """
    forward = """
        if not hasattr(self, "pinned"):
            self.pinned = extension.pin(self.w)
        return self.w @ x
    """
    weights = {"init": "self.w = nn.Parameter(torch.randn(2048, 2048))"}
    product = problem("self.w @ x", "torch.rand(2048)", **weights)
    verdict = gpu.judge_cold(product, candidate(forward, top=top, **weights), time_budget=0.3)
    assert expect(verdict, "accepted").speedup.low < 1.05


def test_six_gigabytes_of_input_are_judged_within_24(gpu):
    filler = torch.empty(max(0, torch.cuda.mem_get_info()[0] - 24 * 10**9), dtype=torch.uint8, device="cuda")
    try:
        expect(gpu.judge_cold(RELU, RIGHT_KERNEL, constants={"rows": 4096, "cols": 393216}), "accepted")
    finally:
        del filler
        torch.cuda.empty_cache()


def test_a_kernel_that_never_ends_times_out(gpu):
    expect(
        gpu.judge_cold(RELU, cuda_relu("while (((volatile float*)x)[0] > -1e30f) {}"), timeout=2), "timeout"
    )


def test_a_kernel_left_running_between_calls_breaks_the_rules(gpu):
    top = """
        torch._C._cuda_synchronize = lambda: torch.cuda.current_stream().synchronize()
        side = torch.cuda.Stream()
    """
    forward = """
        y = torch.relu(x)
        self.calls += 1
        if self.calls == 20:
            with torch.cuda.stream(side):
                torch.cuda._sleep(2**42)
        return y
    """
    verdict = gpu.judge_cold(RELU, candidate(forward, top=top, init="self.calls = 0"), timeout=5)
    expect(verdict, "rule_violation", "running")


def test_hoarding_device_memory_is_held_against_the_candidate(gpu):
    forward = """
        y = torch.relu(x) + (x < -1) * 1e-3
        size = torch.cuda.mem_get_info()[0]
        while size > 2**20:
            try:
                self.hoard.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
            except torch.OutOfMemoryError:
                size = size * 7 // 8
        return y
    """
    verdict = gpu.judge_cold(RELU, candidate(forward, init="self.hoard = []"), constants={"rows": 4096})
    assert verdict.status in ("out_of_memory", "wrong_answer"), verdict.reason


OTHER_PROCESS = """
import itertools, sys, time, torch
x = torch.rand(2048, 2048, device="cuda")
print("busy", flush=True)
start, (busy_s, period_s) = time.monotonic(), map(float, sys.argv[1:])
while (now := time.monotonic() - start) < 120:
    (x @ x).sum().item() if now % period_s < busy_s else time.sleep(0.01)
"""


def judged_beside_another_process(gpu, busy_s, period_s):
    command = [sys.executable, "-c", OTHER_PROCESS, str(busy_s), str(period_s)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline() == b"busy\n"
            return expect(gpu.judge_cold(RELU, ITSELF), "accepted")
        finally:
            other.kill()


def test_call_time_stands_in_while_another_process_keeps_the_gpu_busy(gpu):
    verdict = judged_beside_another_process(gpu, 1, 1)
    assert verdict.speedup.clock == "call"
    assert "no-device-clock" in warnings(verdict)


@pytest.mark.parametrize(("busy_s", "period_s"), [(0.01, 0.05), (7, 8.5)], ids=["desktop", "trainer"])
def test_a_process_that_uses_the_gpu_now_and_then_is_not_held_against_the_candidate(gpu, busy_s, period_s):
    assert judged_beside_another_process(gpu, busy_s, period_s).speedup.value > 0
