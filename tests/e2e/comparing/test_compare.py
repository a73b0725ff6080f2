import json
import shlex
import signal
import subprocess
import sys
from xml.etree import ElementTree

import numpy
import pytest
import torch
from support.cuda_kernels import RIGHT_KERNEL
from support.judging import RELU, kernel, plain_problem, run_command

import assay
from assay.comparing.plan import plan
from assay.formats import open_candidate, open_problem
from assay.judging.options import Options

PROBLEM = plain_problem("torch.randn(8, 64)", "x * 2")
SLEEPY = kernel("time.sleep(SECONDS)\nreturn x * FACTOR", top="import time\nSECONDS, FACTOR = 0.02, 2")
QUICKLY = "--target", "cpu", "--time-budget", "0"


def test_each_candidate_is_held_against_the_first(cpu):
    stated, first = cpu.write(PROBLEM, SLEEPY)
    texts = {"a<b>.py": kernel("x + x"), "wrong.py": kernel("x * 3")}
    for name, text in texts.items():
        (cpu.folder / name).write_text(text)
    others, plot = [cpu.folder / name for name in texts], cpu.folder / "plot.svg"
    finished = run_command("compare", stated, first, *others, *QUICKLY, "--json", "--plot", plot)
    found = json.loads(finished.stdout)
    assert (finished.returncode, found["schema"]) == (1, 1)
    assert [(each["candidate"], each["status"], each["against_first"]) for each in found["candidates"]] == [
        (str(first), "accepted", "same"),
        (str(others[0]), "accepted", "faster"),
        (str(others[1]), "wrong_answer", "unclear"),
    ]
    assert found["candidates"][0]["workloads"][0]["time_ns"] > 15e6
    assert "a<b>.py" in "".join(ElementTree.parse(plot).getroot().itertext())


def test_a_swept_variant_that_is_wrong_can_be_replayed(cpu):
    finished = run_command("compare", *cpu.write(PROBLEM, SLEEPY), "--sweep", "FACTOR=2,3", *QUICKLY)
    assert finished.returncode == 1
    assert "a call" in finished.stdout
    (command,) = (line for line in finished.stdout.splitlines() if line.startswith("assay compare"))
    (again,) = json.loads(run_command(*shlex.split(command)[1:], "--json").stdout)["candidates"]
    assert (again["sweep"], again["status"]) == ({"FACTOR": "3"}, "wrong_answer")
    assert again["verdict"]["reason"] in finished.stdout


def test_a_swept_file_cannot_be_read_with_its_old_value(cpu):
    (cpu.folder / "tuned.py").write_text("FACTOR = 2")
    top = f"import sys; sys.path.insert(0, '{cpu.folder}')\nfrom tuned import FACTOR"
    stated, code = cpu.write(PROBLEM, kernel("x * FACTOR", top=top))
    found = assay.compare(
        stated, code, sweep={"FACTOR": numpy.arange(3, 4)}, include=[cpu.folder], target="cpu"
    )
    assert [(each.sweep, each.status) for each in found.candidates] == [({"FACTOR": "3"}, "wrong_answer")]


def test_a_candidate_without_the_constant_is_not_swept_and_the_plot_is_no_save(cpu):
    stated, old = cpu.write(PROBLEM, kernel("x + x"))
    (new := cpu.folder / "new").mkdir()
    (new / "kernel.py").write_text(SLEEPY)

    def read():
        given = [open_candidate(old), open_candidate(new)]
        return plan(open_problem(stated), given, {"SECONDS": [0, 1]}, Options(), "", outputs=[new / "a.svg"])

    before = read()
    assert [each.setting for each in before] == [{}, {"SECONDS": "0"}, {"SECONDS": "1"}]
    (new / "a.svg").write_text("plot")
    assert read() == before


def test_callables_are_compared_under_their_names():
    found = assay.compare(
        torch.relu, [torch.tanh, torch.relu], inputs=[torch.randn(64)], target="cpu", time_budget=0
    )
    wrong, right = found.candidates
    assert (wrong.candidate, wrong.status, right.candidate, right.status) == (
        "tanh",
        "wrong_answer",
        "relu",
        "accepted",
    )
    assert (right.against_first, "not timed beside the first" in right.note) == ("unclear", True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "two candidates, or one and --sweep"),
        (["--sweep", "BLOCK=1,2"], "Its constants: SECONDS, FACTOR. Define it"),
        (["--sweep", "rows=1,2"], "whose constants --set changes"),
        (["--sweep", "FACTOR=1", "--sweep", "FACTOR=2"], "swept twice"),
        (["--sweep", "FACTOR"], "NAME=V1,V2"),
        (["--sweep", "FACTOR=" + "1," * 64 + "1"], "64 at most"),
        (["--sweep", "FACTOR=1,2", "--rules", "source"], "strict rules"),
        (["--sweep", "FACTOR=1,2", "--plot", "a.png"], ".svg"),
    ],
)
def test_wrong_usage_gets_its_remedy(cpu, flags, message):
    finished = run_command("compare", *cpu.write(RELU, SLEEPY), *flags)
    assert (finished.returncode, message in finished.stderr) == (2, True), finished.stderr


@pytest.mark.gpu
@pytest.mark.exclusive
def test_a_sweep_reaches_a_cuda_kernels_macro(gpu):
    spin = (
        "#define CYCLES 1\n__device__ void spin() { long t = clock64(); while (clock64() - t < CYCLES); }\n"
    )
    code = RIGHT_KERNEL.replace("__global__", spin + "__global__").replace("if (i < n)", "spin(); if (i < n)")
    found = assay.compare(*gpu.write(RELU, code), sweep={"CYCLES": [20_000, 200_000]}, target="cuda")
    assert [each.against_first for each in found.candidates] == ["same", "slower"]
    assert found.candidates[1].over_first.clock == "device"


@pytest.mark.slow
def test_watch_judges_each_save_until_it_is_interrupted(cpu):
    helper = cpu.folder / "helper.py"
    helper.write_text("FACTOR = 3")
    stated, code = cpu.write(PROBLEM, kernel("x * FACTOR", top="from helper import FACTOR"))
    command = [sys.executable, "-m", "assay", "judge", stated, code, *QUICKLY, "--watch", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert json.loads(process.stdout.readline())["status"] == "wrong_answer"
            code.rename(cpu.folder / "moved")
            assert any("Cannot read the candidate" in line for line in process.stderr)
            helper.write_text("FACTOR = 2")
            (cpu.folder / "moved").rename(code)
            assert json.loads(process.stdout.readline())["status"] == "accepted"
            helper.write_text("FACTOR = 1 / 0")
            assert json.loads(process.stdout.readline())["status"] == "runtime_error"
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 0
