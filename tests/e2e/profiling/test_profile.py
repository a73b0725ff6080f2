import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.judging import ITSELF, MATMUL, RELU, candidate, problem, run_command

import assay
from assay.profiling import roofline
from assay.profiling.counters import parse_counters
from assay.profiling.occupancy import Multiprocessor, occupancy
from assay.profiling.record import Roofline

H100 = Multiprocessor((9, 0), 132, 2048, 65536, 233472)


def test_the_command_counts_the_work_and_writes_a_chart(bench):
    out = bench.folder / "profile"
    files = bench.write(MATMUL, candidate("a @ b", arguments="a, b"))
    finished = run_command("profile", *files, "--target", bench.target, "--out", out, "--no-counters")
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


def test_the_chart_names_its_kernel_and_never_outlives_its_profile(cpu):
    chart = cpu.folder / "profile" / "roofline.svg"
    run_command("profile", *cpu.write(RELU, candidate("x + 1")), "--target", "cpu", "--out", chart.parent)
    assert ElementTree.parse(chart).find("{*}title").text == "Roofline of candidate.py (wrong answer)"
    run_command("profile", *cpu.write(RELU, candidate("x + y")), "--target", "cpu", "--out", chart.parent)
    assert [each.name for each in chart.parent.iterdir()] == ["profile.json"]


def test_no_bound_is_named_where_operations_are_unknown(cpu):
    inverse = problem("torch.linalg.inv(x + 99 * torch.eye(64))", "torch.rand(64, 64)")
    found = assay.profile(*cpu.write(inverse, ITSELF), target="cpu").roofline
    assert "linalg_inv_ex" in roofline.headline(found) and "Bound by" not in roofline.headline(found)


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
