import base64
import hashlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.judging import Bench, command_line, descendants, expect, run_command
from support.servers import Server, wait_until
from support.trace_files import (
    CPP,
    CUDA,
    RELU_HEADER,
    definition,
    judge,
    python,
    solution,
    write,
    write_problem,
)

import assay
from assay.building.toolchain import Toolchain
from assay.formats import sealed
from assay.sealing import flags, scrubbing

MARKER = "planted_" + "f3a9c1"
PLANTED = (
    f"""// {MARKER} in a comment
#include <cassert>
int {MARKER}_function(int {MARKER}_argument) {{
    assert({MARKER}_argument >= 0);
    TORCH_CHECK({MARKER}_argument < 1 << 30, "too large");
    TORCH_INTERNAL_ASSERT({MARKER}_argument != 77);
    return {MARKER}_argument;
}}
""".replace(f"{MARKER}_function", "checked")
    + f"int {MARKER}_function(int x) {{ return checked(x); }}\n"
)
RIGHT = python("return x.relu() * scale")
# Sealing uses torch's real headers, and this part of them compiles in under half the time.
FEWER_HEADERS = CPP.replace("torch/extension.h", "torch/csrc/utils/pybind.h").replace("torch::", "at::")
CPP_FILES = {"main.cpp": FEWER_HEADERS + PLANTED, "detail/relu.h": RELU_HEADER}

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("sealed-build")]


class IsolatedBuild:
    """Has its own cache and temporary folder, so that they can be searched."""

    def __init__(self, root, files, **spec):
        self.root, self.out = root, root / "kept/sealed"
        for folder in ("kept/cache", "kept/tmp"):
            (root / folder).mkdir(parents=True)
        given = write(root / "solution.json", solution(files, destination_passing_style=True, **spec))
        problem = write_problem(root / "problem")
        self.command = [
            sys.executable,
            "-m",
            "assay",
            "seal",
            "build",
            given,
            "--problem",
            problem,
            "--out",
            self.out,
        ]
        self.environment = os.environ | {
            "ASSAY_CACHE_DIR": str(root / "kept/cache"),
            "TMPDIR": str(root / "kept/tmp"),
        }

    def build(self, *more):
        self.finished = subprocess.run(
            [*self.command, *more], capture_output=True, text=True, env=self.environment
        )
        return self.finished

    def holding(self, text):
        return [
            path
            for path in (self.root / "kept").rglob("*")
            if path.is_file() and text.encode() in path.read_bytes()
        ]


def step(*arguments):
    finished = run_command("seal", *arguments, "--json")
    return finished.returncode, json.loads(finished.stdout) if finished.stdout else finished.stderr


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def built(request, tmp_path_factory):
    files = CPP_FILES if request.param == "cpu" else {"main.cu": CUDA + PLANTED}
    options = {"cflags": ["-g"], "cuda_cflags": ["-O3", "-lineinfo"]}
    place = IsolatedBuild(tmp_path_factory.mktemp("sealing"), files, compile_options=options)
    assert place.build().returncode == 0, place.finished.stderr
    place.target = request.param
    return place


def test_the_build_prints_its_facts_and_leaves_no_source_or_path(built):
    facts = dict(line.split("=", 1) for line in built.finished.stdout.splitlines())
    binary = Path(facts["SO_PATH"]).read_bytes()
    assert list(facts) == ["SO_PATH", "SO_SIZE", "SO_SHA256", "SO_TORCH", "SO_FLAGS", "SO_LDFLAGS"]
    assert (facts["SO_SIZE"], facts["SO_SHA256"]) == (str(len(binary)), hashlib.sha256(binary).hexdigest())
    assert built.holding("too large")
    for secret in (MARKER, str(built.root), str(Toolchain.discover().torch_dir), ".target sm_"):
        assert not built.holding(secret)
    assert MARKER not in built.finished.stdout + built.finished.stderr


def test_check_crosscheck_and_bench_each_do_their_part(built):
    results = [step(name, built.out) for name in ("check", "crosscheck", "bench")]
    assert [status for status, _ in results] == [0, 0, 0], results
    assert [[each["timing"] is not None for each in verdict["workloads"]] for _, verdict in results] == [
        [False],
        [False, False],
        [True, True],
    ]
    assert results[0][1]["workloads"][0]["calls_checked"] == 1


def test_ncu_profiles_only_the_window(built):
    status, said = step("ncu", built.out, "--calls", "2")
    if built.target == "cpu":
        assert (status, "needs the cuda target" in said) == (3, True)
    else:
        assert status == 0, said
        assert [each["kernel"][:6] for each in said["counters"]] == ["scaled"] * 2


def test_it_is_the_baseline_of_a_candidate_that_cannot_find_it(built, tmp_path):
    bench = Bench(tmp_path, built.target)
    seeks = f"""
import gc, os, sys
assert not os.path.exists({str(built.out)!r})
assert "benchmark_kernel" not in open("/proc/self/maps").read() + str(list(sys.modules))
assert not any(isinstance(each, dict) and "benchmark_" + "kernel.so" in each for each in gc.get_objects())
"""
    verdict = expect(judge(bench, RIGHT + seeks, baseline=built.out), "accepted")
    assert verdict.options["baseline"] == str(built.out)
    assert all(each.timing.baseline.scored_ns > 0 for each in verdict.workloads)
    assert "baseline" in verdict.hashes
    expect(judge(bench, python("return x * scale"), baseline=built.out), "wrong_answer")
    with pytest.raises(assay.UsageError, match="another problem"):
        judge(bench, RIGHT, definition("return x * scale"), baseline=built.out)


@pytest.mark.parametrize("name", [sealed.BINARY, "workload.jsonl"])
def test_a_changed_file_is_refused(built, tmp_path, name):
    copy = shutil.copytree(built.out, tmp_path / "copy")
    with (copy / name).open("ab") as file:
        file.write(b"\n")
    status, said = step("check", copy)
    assert (status, f"{name} has changed" in said) == (2, True)


@pytest.mark.parametrize(
    ("change", "phrase"), [({"torch": "1.0"}, "for torch 1.0"), ({"architectures": ["sm_50"]}, "for sm_50")]
)
def test_another_torch_or_gpu_is_refused(built, tmp_path, change, phrase):
    copy = shutil.copytree(built.out, tmp_path / "copy")
    write(copy / sealed.MANIFEST, json.loads((copy / sealed.MANIFEST).read_text()) | change)
    expect(assay.judge(copy, copy), "unjudgeable", phrase)
    expect(judge(Bench(tmp_path, built.target), RIGHT, baseline=copy), "unjudgeable", phrase)


@pytest.mark.parametrize("built", ["cpu"], indirect=True)
def test_a_sealed_baseline_and_a_hidden_suite_stay_on_the_server(built, tmp_path):
    folder = shutil.copytree(built.out, tmp_path / "listed" / "bar")
    suite = write(tmp_path / "suite.json", {"schema": 1, "cases": [{"probe": "signed", "scale": 3.25}]})
    thief = python("return x.relu() * scale") + f"import os; print(os.path.exists({str(folder)!r}))"
    with Server(tmp_path, "--problems", folder.parent, "--suite", suite) as server:
        api = server.api()
        (submission,) = api.submit(thief, problem="bar")
        verdict = api.verdict(submission)
        assert (verdict["status"], verdict["log"]) == ("accepted", "False\n")
        assert (verdict["options"]["baseline"], "baseline" in verdict["hashes"]) == ("sealed", True)
        paths = "problems/bar", f"submissions/{submission}"
        said = "".join(api.get(f"/v1/{path}").text for path in paths)
    with closing(sqlite3.connect(server.data / "assay.db")) as database:
        seed = json.loads(database.execute("SELECT body FROM jobs").fetchone()[0])["seed"]
    for secret in (seed, str(tmp_path), base64.b64encode(b"\x7fEL").decode(), "x3.25"):
        assert secret not in said


def test_a_failed_build_names_lines_and_quotes_nothing(tmp_path):
    place = IsolatedBuild(tmp_path, {"main.cpp": f"\nint x = {MARKER};"})
    finished = place.build()
    assert (finished.returncode, "main.cpp:2" in finished.stderr) == (1, True)
    assert MARKER not in finished.stdout + finished.stderr
    assert MARKER in place.build("--show-errors").stderr
    assert not place.holding(MARKER)
    assert not place.out.exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_during_the_build_leaves_no_source_and_no_compiler(tmp_path, number):
    place = IsolatedBuild(tmp_path, CPP_FILES)
    process = subprocess.Popen(place.command, env=place.environment)

    compilers = []

    def is_compiling():
        compilers.extend(pid for pid in descendants(process.pid) if b"cc1plus" in command_line(pid))
        return compilers

    wait_until(is_compiling)
    process.send_signal(number)
    process.wait(30)
    wait_until(lambda: not any(map(command_line, compilers)))
    wait_until(lambda: not any((tmp_path / "kept/tmp").glob("assay-*")))
    assert not place.holding(MARKER)
    assert not place.out.exists()


def test_what_cannot_be_sealed_is_said_before_any_build(tmp_path):
    place = IsolatedBuild(tmp_path / "a", {"main.cu": "#include <cutlass/cutlass.h>"})
    place.environment["CUTLASS_DIR"] = str(tmp_path / "nowhere")
    assert (place.build().returncode, "CUTLASS_DIR" in place.finished.stderr) == (3, True)
    assert (place.build("--arch", "hopper").returncode, "sm_90" in place.finished.stderr) == (2, True)
    write(place.out / "notes.txt", "mine")
    assert "holds other files" in place.build().stderr
    assert "not C++ or CUDA" in IsolatedBuild(tmp_path / "b", RIGHT).build().stderr


@pytest.mark.parametrize(
    ("asked", "cuda_cflags", "hardware", "local", "chosen"),
    [
        ("9.0a", ["-arch=sm_80"], ["B200"], "8.9", ["sm_90a"]),
        (None, ["-gencode", "arch=compute_80,code=[sm_80,compute_80]"], ["B200"], "8.9", ["sm_80"]),
        (None, [], ["B200", "LOCAL"], "9.0", ["sm_100a", "sm_90"]),
        (None, [], ["H100"], "8.9", ["sm_89"]),
        (None, [], ["LOCAL"], None, ["sm_100a"]),
    ],
)
def test_the_architecture_is_the_first_that_is_stated(asked, cuda_cflags, hardware, local, chosen):
    named, others = flags.split_architectures([*cuda_cflags, "-G", "-O3"])
    first = flags.asked(asked) or flags.choose_architectures(named, hardware, local)
    assert (first, others) == (chosen, ["-O3"])


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("more", "finding"),
    [([], ""), (["-gencode=arch=compute_90,code=compute_90"], "PTX"), (["-lineinfo"], "line")],
)
def test_ptx_and_line_tables_are_noticed_in_real_binaries(tmp_path, more, finding):
    (tmp_path / "a.cu").write_text("__global__ void fill(float* x) { *x = 1; }")
    machine_code = flags.machine_code_flags(["sm_90"])
    subprocess.run(
        [Toolchain.discover().nvcc, *machine_code, "-Xfatbin=-compress=false", *more, "-c", "a.cu"],
        cwd=tmp_path,
        check=True,
    )
    assert scrubbing.what_reveals((tmp_path / "a.o").read_bytes()).partition(" ")[0] == finding
