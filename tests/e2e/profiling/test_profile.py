import json
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.judging import MATMUL, RELU, candidate

import assay
from assay.profiling import roofline
from assay.profiling.counters import parse_counters
from assay.profiling.occupancy import Multiprocessor, occupancy
from assay.profiling.record import Roofline

H100 = Multiprocessor((9, 0), 132, 2048, 65536, 233472)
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


def test_the_command_counts_the_work_and_writes_a_chart(bench):
    out = bench.folder / "profile"
    files = bench.write(MATMUL, candidate("a @ b", arguments="a, b"))
    command = [
        sys.executable,
        "-m",
        "assay",
        "profile",
        *files,
        "--target",
        bench.target,
        "--out",
        out,
        "--no-counters",
    ]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    found = json.loads((out / "profile.json").read_text())
    line = found["roofline"]
    assert (line["flops"], line["bytes"]) == (2 * 256**3, 3 * 4 * 256**2)
    assert line["flops_per_s"] == pytest.approx(
        line["flops"] / sum(each["time_ns"] for each in found["kernels"]) * 1e9
    )
    assert "measured peak" in finished.stdout
    assert ElementTree.parse(out / "roofline.svg").find("{*}circle") is not None


def test_a_wrong_kernel_is_profiled_and_a_broken_one_is_explained(cpu):
    wrong = assay.profile(*cpu.write(RELU, candidate("x + 1")), target="cpu")
    assert (wrong.status, "aten::add" in [each.id for each in wrong.kernels]) == ("wrong_answer", True)
    broken = assay.profile(*cpu.write(RELU, candidate("x + undefined")), target="cpu")
    assert (broken.status, broken.kernels, "undefined" in broken.reason) == ("runtime_error", (), True)


@pytest.mark.gpu
def test_own_kernels_show_their_resources_counters_and_code(gpu):
    forward = "y = torch.empty_like(x)\ncopying[(49,)](extension.run(x), y, x.numel(), BLOCK=256)\nreturn y"
    found = assay.profile(*gpu.write(RELU, candidate(forward, top=SPILLING)), ptx=True, sass=True)
    assert (found.status, found.warnings) == ("accepted", ()), found.reason + found.detail
    kernels = {each.id.partition("(")[0]: each for each in found.kernels}
    assert (kernels["spilling"].spill_bytes, kernels["copying"].spill_bytes) == (256, 0)
    assert (kernels["spilling"].block, kernels["spilling"].limited_by) == ((256, 1, 1), "grid size")
    assert all(name in listing for name in kernels for listing in (found.ptx, found.sass))
    assert [each.kernel.partition("(")[0] for each in found.counters] == ["spilling", "copying"]


@pytest.mark.parametrize(
    ("launch", "expected"),
    [
        ((10**5, 256, 32, 0), (1, "")),
        ((10**5, 256, 33, 0), (0.75, "registers")),
        ((10**5, 128, 16, 100 << 10), (0.125, "shared memory")),
        ((10**5, 32, 16, 0), (0.5, "block size")),
        ((66, 1024, 16, 0), (0.25, "grid size")),
    ],
)
def test_occupancy_names_its_limit(launch, expected):
    names = "blocks", "threads", "registers", "shared_bytes"
    assert occupancy(H100, **dict(zip(names, launch, strict=True))) == expected


def test_counters_are_read_past_messages_and_missing_values():
    log = '==PROF== Connected\n"ID","Kernel Name","Metric Name","Metric Value"\n'
    log += '"0","k(int, int)","a","1,024.5"\n"0","k(int, int)","b","n/a"\n"1"'
    assert [(each.kernel, each.values) for each in parse_counters(log)] == [("k(int, int)", {"a": 1024.5})]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.floats(1, 1e15), min_size=4, max_size=4), st.floats(0, 1e15))
def test_every_point_lies_on_the_chart(positive, flops):
    names = "bytes", "bytes_per_s", "peak_bytes_per_s", "peak_flops_per_s"
    found = Roofline(
        **dict(zip(names, positive, strict=True)),
        flops=flops,
        flops_per_s=0,
        flops_from="problem",
        peak_dtype="",
    )
    circle = ElementTree.fromstring(roofline.as_svg(found)).find("{*}circle")
    assert 0 < int(circle.get("cx")) < 720 and 0 < int(circle.get("cy")) < 440
    assert roofline.as_text(found).count("X") == 1
