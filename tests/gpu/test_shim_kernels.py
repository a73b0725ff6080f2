import pytest
import torch
from support.building import KERNELS, Extensions, load_kernel
from support.judging import expect
from support.trace_files import CUDA, judge, solution

pytestmark = [pytest.mark.gpu, pytest.mark.nvcc]


@pytest.mark.parametrize("name", KERNELS)
def test_kernels_built_with_the_shim_headers_run(tmp_path, name):
    shim = Extensions(tmp_path, "light", cuda_arch="{}.{}".format(*torch.cuda.get_device_capability()))
    x = torch.arange(6.0, device="cuda").view(2, 3)
    assert torch.equal(load_kernel(shim, name).twice(x), 2 * x)


def test_a_cuda_solution_runs_under_the_sanitizer_too(gpu):
    verdict = judge(gpu, solution({"kernel.cu": CUDA}, destination_passing_style=True), sanitize=True)
    assert ("memcheck", "passed") in [
        (each.id, each.result) for each in expect(verdict, "accepted").workloads[0].checks
    ]
