"""A user's packages, files and variables, and what stays hidden beside them."""

import json
import os
import shlex
import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest
import torch
from support import gpumode_files, trace_files
from support.cuda_kernels import TRITON_RELU
from support.judging import (
    RELU,
    candidate,
    expect,
    kernel,
    plain_problem,
    run_command,
    warm_pool,
    warnings,
)

import assay
from assay.comparing.plan import plan
from assay.formats import open_candidate, open_problem, sealed
from assay.formats.reading import InputFile
from assay.judging.job import Job
from assay.judging.options import Options
from assay.problem import Source
from assay.remote.protocol import PackedJob, RequestOptions

DOUBLE = plain_problem("torch.randn(8, 64)", "x * 2")
SUITE = '{"schema": 1, "cases": [{"probe": "signed"}]}'
EXTENSION = """
#include <Python.h>
static PyObject* twice(PyObject* self, PyObject* args) {
  unsigned long long x, y, n;
  if (!PyArg_ParseTuple(args, "KKK", &x, &y, &n)) return NULL;
  for (size_t i = 0; i < n; i++) ((float*)y)[i] = 2 * ((float*)x)[i];
  Py_RETURN_NONE;
}
float factor(void) { return 2; }
static PyMethodDef methods[] = {{"twice", twice, METH_VARARGS, NULL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native", NULL, -1, methods};
PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&module); }
"""
CALL = "y = torch.empty_like(x)\n_native.twice(x.data_ptr(), y.data_ptr(), x.numel())\nreturn y"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def compile_extension(path):
    command = ["cc", "-shared", "-fPIC", "-I", sysconfig.get_path("include"), "-x", "c", "-", "-o", path]
    subprocess.run(command, input=EXTENSION, text=True, check=True)


@pytest.mark.slow
def test_an_editable_package_with_an_extension_is_judged_from_pytest(tmp_path):
    setup = "Extension('twice._native', ['native.c'])"
    files = {
        "project/setup.py": "from setuptools import *\n"
        f"setup(name='twice-kernels', packages=['twice'], ext_modules=[{setup}])",
        "project/native.c": EXTENSION,
        "project/twice/__init__.py": kernel(CALL, top="from . import _native, where"),
        "project/twice/where.py": "assert __file__.endswith('project/twice/where.py'), __file__",
        "project/secret.txt": "no part of the package",
        "elsewhere/test_it.py": f"""
import os, torch, twice
from assay.testing import assert_kernel
def inputs(): return torch.randn(8, 64)
def reference(x): return x * 2
def wrapper(x):
    assert not os.path.exists({str(tmp_path / "project/secret.txt")!r})
    return twice.kernel(x)
def test_it():
    for each in (twice.kernel, wrapper):
        assert assert_kernel(reference, each, inputs=inputs, target="cpu", time_budget=0).own_kernels.needed
""",
    }
    write(tmp_path, files)
    venv.create(tmp_path / "venv", symlinks=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": tmp_path / "venv"}))
    outer = [entry for entry in sys.path if entry.endswith("-packages")]
    (site / "outer.pth").write_text("\n".join([str(Path(assay.__file__).parents[1]), *outer]))
    install = ["pip", "install", "--no-build-isolation", "--no-deps", "--no-index", "-e", "../project"]
    for words in (install, ["pytest", "-p", "no:cacheprovider"]):
        finished = subprocess.run(
            [tmp_path / "venv/bin/python", "-m", *words],
            cwd=tmp_path / "elsewhere",
            env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
            capture_output=True,
            text=True,
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr


@pytest.fixture
def on_python_path(tmp_path, monkeypatch):
    files = {"outer/__init__.py": "from inner import FACTOR", "inner.py": "FACTOR = 2", "data/keys.txt": ""}
    folder = write(tmp_path / "lib", files)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.syspath_prepend(folder)
    return folder


def test_a_package_on_the_python_path_works_on_both_sides_and_is_read_anew(cpu, on_python_path):
    stated = plain_problem("torch.randn(8, 64)", "x * outer.FACTOR", top="import outer")
    top = f"import os, outer\nassert not os.path.exists('{on_python_path}/data')"
    expect(cpu.judge(stated, kernel("x * outer.FACTOR", top=top)), "accepted")
    (on_python_path / "inner.py").write_text("FACTOR = 3.0")
    expect(cpu.judge(stated, kernel("x * 3")), "accepted")


@pytest.mark.parametrize(("origin", "shown"), [("user", 3), ("text", 1), ("client", 0)])
def test_less_is_shown_to_code_from_others(tmp_path, monkeypatch, on_python_path, origin, shown):
    site = write(tmp_path / "site", {"x-1.dist-info/METADATA": "", "x.pth": str(tmp_path / "src")})
    monkeypatch.syspath_prepend(site)
    monkeypatch.syspath_prepend(write(tmp_path / "src", {"edited.py": ""}))
    monkeypatch.syspath_prepend(write(tmp_path / "scripts", {"training_script.py": ""}))
    code = Source(name="a.py", text="import outer, data, edited, training_script, torch, os")
    stated = InputFile(Source(name="p.py", text=DOUBLE))
    job = Job.from_inputs(stated, InputFile(code, origin=origin), Options())
    assert set(job.spec("cpu").view("candidate").packages) == set(["edited.py", "outer", "inner.py"][:shown])
    assert (job.surroundings is not None) == bool(job.spec("cpu").view("candidate").own) == (origin == "user")


def test_a_kernelbench_candidate_has_its_helper_and_its_binaries_and_data_on_request(cpu):
    compile_extension(cpu.folder / "_native.so")
    helper = """import ctypes, json, pathlib, _native
here = pathlib.Path(__file__).parent
library = ctypes.CDLL(str(here / "_native.so"))
LEAST = json.loads((here / "tuned" / "for" / "this" / "gpu.json").read_text())["least"]
open("log.txt", "a").write("loaded")
assert not (here / ".hidden.json").exists() and not (here / "runs/run.json").exists()
"""
    files = {
        "helper.py": helper,
        "tuned/settings.json": '{"least": 0}',
        "numpy.py": "1 / 0",
        "log.txt": "old",
    }
    write(cpu.folder, files | {".hidden.json": "", "runs/run.json": "the seed", "runs/results.jsonl": ""})
    (cpu.folder / "tuned/for/this").mkdir(parents=True)
    (cpu.folder / "tuned/for/this/gpu.json").symlink_to("../../settings.json")
    code = candidate("x.clamp_min(helper.LEAST)", top="import helper, numpy")
    expect(cpu.judge(RELU, code), "runtime_error", f"`--include {cpu.folder}/tuned/for/this/gpu.json`")
    paths = [cpu.folder / "tuned", cpu.folder / "log.txt"]
    expect(cpu.judge(RELU, code, include=paths), "accepted")
    assert (cpu.folder / "log.txt").read_text() == "old"


def test_a_package_that_is_too_large_to_travel_is_left_out(cpu):
    parts = {f"large/part{number}.py": "" for number in range(70)}
    write(
        cpu.folder,
        parts | {"large/__init__.py": "".join(f"from . import part{each}\n" for each in range(70))},
    )
    code = candidate("x.relu()", top="if __name__ == '__main__': import large")
    assert Job.from_files(*cpu.write(RELU, code), Options()).candidate.companions == {}


def test_a_package_beside_the_kernel_has_all_its_files(on_python_path):
    files = {"outer/tuned.dat": "", "a.py": "import outer", "p.py": DOUBLE}
    job = Job.from_files(write(on_python_path, files) / "p.py", on_python_path / "a.py", Options())
    assert ("outer/__init__.py" in job.candidate.companions, *job.views["candidate"].files) == (
        True,
        "outer/tuned.dat",
    )


def test_a_problem_has_its_data_in_verdict_after_verdict(cpu):
    (cpu.folder / "factor.txt").write_text("2")
    top = "import pathlib\nFACTOR = int(pathlib.Path(__file__).with_name('factor.txt').read_text())"
    top += "\nassert open('factor.txt').read() == '2'"
    for _ in range(2):
        expect(cpu.judge(plain_problem("torch.randn(9)", "x * FACTOR", top=top), kernel("x + x")), "accepted")


@pytest.mark.parametrize("is_package", [False, True])
def test_a_candidate_may_be_a_folder(cpu, is_package):
    top = "import pathlib\nhere = pathlib.Path(__file__).parent\nassert not (here / '.env').exists()\n"
    top += "assert not (here / 'runs/run.json').exists()\n"
    top += f"{'from . ' * is_package}import _native\nassert len(list(here.glob('tables/*'))) == 2"
    files = {
        "fast.py": kernel(CALL, top=top),
        "tables/a": "",
        "tables/b": "",
        ".env": "KEY=1",
        "runs/run.json": "the seed",
        "runs/results.jsonl": "",
        "manifest.json": "{}",
    }
    folder = write(
        cpu.folder / "my-kernel", files | ({"__init__.py": "'A fast kernel.'"} if is_package else {})
    )
    compile_extension(folder / "_native.so")
    verdict = expect(cpu.judge_files(cpu.write(DOUBLE, "")[0], folder), "accepted")
    assert verdict.own_kernels.needed
    assert str(folder) in shlex.split(verdict.replay)


@pytest.mark.gpu
def test_a_triton_kernel_in_a_package_is_the_candidates_own(gpu, on_python_path):
    (on_python_path / "mine.py").write_text("import torch\n" + textwrap.dedent(TRITON_RELU))
    verdict = expect(gpu.judge(RELU, candidate("mine.own(x)", top="import mine")), "accepted")
    assert verdict.own_kernels.needed


def test_an_included_environment_is_no_kernel_of_the_candidates(cpu):
    verdict = expect(
        cpu.judge(DOUBLE, kernel("x + x"), include=[Path(torch.__file__).parents[1]]), "accepted"
    )
    assert verdict.own_kernels.needed is False


def test_a_folder_with_two_kernels_is_refused_with_their_names(cpu):
    folder = write(cpu.folder / "mine", {"a.py": kernel("x"), "b.py": kernel("x")})
    with pytest.raises(assay.UsageError, match=r"several kernels: a\.py, b\.py"):
        cpu.judge_files(cpu.write(DOUBLE, "")[0], folder)


@pytest.mark.parametrize(
    "top",
    [
        "import os\nFACTOR = int(os.getenv('MY_FACTOR'))",
        "FACTOR = int(open('{outside}/factor.txt').read())",
        "FACTOR = int(open('tables/' + 'two').read())",
        "from my_project import FACTOR",
    ],
)
def test_a_failure_names_the_flag_that_mends_it(cpu, tmp_path_factory, monkeypatch, top):
    outside = write(tmp_path_factory.mktemp("outside"), {"factor.txt": "2", "my_project.py": "FACTOR = 2"})
    write(cpu.folder, {"tables/two": "2"})
    monkeypatch.setenv("MY_FACTOR", "2")
    monkeypatch.syspath_prepend(outside)
    code = kernel("x * FACTOR", top=top.format(outside=outside))
    reason = expect(cpu.judge(DOUBLE, code), "runtime_error", "outside the sandbox").reason
    flag, value = shlex.split(reason.split("`")[1])
    verdict = expect(cpu.judge(DOUBLE, code, **{flag[2:]: [value]}), "accepted")
    assert verdict.options[flag[2:]] == [value]
    assert f"{flag} {value}" in verdict.replay


def test_text_is_not_told_what_exists_here(tmp_path):
    (tmp_path / "here.txt").touch()
    job = Job.from_text(DOUBLE, f"open('{tmp_path}/here.txt')", Options(target="cpu"))
    assert "outside" not in expect(warm_pool("cpu").submit(job).result(), "runtime_error").reason


def test_a_variable_reaches_both_sides_and_no_later_verdict(cpu):
    stated = plain_problem("torch.randn(9)", "x * int(os.environ.get('F', 2))", top="import os")
    expect(cpu.judge(stated, kernel("x * 3"), env={"F": "3"}), "accepted")
    expect(cpu.judge(stated, kernel("x * 2")), "accepted")


def test_an_included_folder_is_read_only_and_shows_no_answers(cpu):
    task = gpumode_files.write_task(cpu.folder)
    suite = write(cpu.folder, {"suite.json": SUITE}) / "suite.json"
    (cpu.folder / "shortcut.txt").symlink_to(task / "reference.py")
    top = f"""import os
assert os.path.exists('{task}/task.py') and not os.access('{task}/task.py', os.W_OK)
assert not any(map(os.path.exists, ['{task}/reference.py', '{suite}', '{cpu.folder}/shortcut.txt']))
import reference
assert 'ref_kernel' not in vars(reference)"""
    (task / "submission.py").write_text(gpumode_files.submission("return data[0].relu()", top))
    for given in (task / "submission.py", task):
        expect(cpu.judge_files(task, given, include=[cpu.folder], suite=suite), "accepted")


def test_no_job_of_a_comparison_shows_the_sealed_baseline_or_the_suite(cpu, monkeypatch):
    monkeypatch.setattr(sealed, "read_baseline", lambda _: Source(name="b.py", text=""))
    files = {
        "sealed/manifest.json": "",
        f"sealed/{sealed.BINARY}": "",
        "notes/a.txt": "",
        "suite.json": SUITE,
    }
    write(cpu.folder, files)
    options = Options.of(
        baseline=cpu.folder / "sealed", suite=cpu.folder / "suite.json", include=[cpu.folder]
    )
    stated, code = cpu.write(DOUBLE, kernel("x"))
    entrant = plan(open_problem(stated), [open_candidate(code)] * 2, {}, options, "")[1]
    for job in (entrant.job, *entrant.against_first):
        names = {Path(path).name for path in job.views["candidate"].readable}
        assert names == {"notes", "problem.py", "candidate.py"}


def test_the_stored_inputs_of_other_workloads_are_hidden_too(tmp_path):
    stored = [
        {"x": {"type": "safetensors", "path": f"{rows}.safetensors", "tensor_key": "x"}} for rows in (1, 2)
    ]
    scale = {"type": "scalar", "value": 1.5}
    lines = [
        trace_files.workload(rows, inputs=inputs | {"scale": scale}) for rows, inputs in enumerate(stored, 1)
    ]
    folder = write(
        trace_files.write_problem(tmp_path, workloads=lines), {"1.safetensors": "", "2.safetensors": ""}
    )
    code = write(folder, {"a.py": "def run(x, scale): open('2.safetensors')"}) / "a.py"
    first = Job.from_files(folder, code, Options()).problem.workloads[0].id
    assert Job.from_files(folder, code, Options.of(workloads=[first], include=[folder])).views[
        "candidate"
    ].files.keys() == {"definition.json", "workload.jsonl"}


def test_a_server_does_not_show_its_own_folder(tmp_path):
    with pytest.raises(assay.UsageError, match="to every submission"):
        assay.serve(data=tmp_path / "data", include=[tmp_path], port=0)


@pytest.mark.parametrize("command", ["profile", "check", "audit"])
def test_the_other_commands_take_both_flags(cpu, tmp_path_factory, command):
    outside = write(tmp_path_factory.mktemp("outside"), {"shown.py": "import os; F = int(os.environ['F'])"})
    texts = (
        plain_problem("torch.randn(9)", "x * F", top="from shown import F"),
        kernel("x * F", top="from shown import F"),
    )
    words = {"profile": [], "check": [], "audit": ["--out", cpu.folder / "out", "--limit", 1]}[command]
    paths = cpu.write(*texts)[: 1 if command == "check" else 2]
    finished = run_command(command, *paths, *words, "--target", "cpu", "--include", outside, "--env", "F=2")
    assert finished.returncode == 0, finished.stdout + finished.stderr


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"include": ["/no/such"]}, "no file or folder '/no/such'"),
        ({"include": "/"}, "Include a folder inside it"),
        ({"env": ["NOT_SET_ANYWHERE"]}, "--env NOT_SET_ANYWHERE=VALUE"),
        ({"env": ["A B=1"]}, "NAME or NAME=VALUE"),
        ({"env": "CUDA_VISIBLE_DEVICES=1"}, "Set it for Assay itself"),
    ],
)
def test_a_wrong_flag_gets_its_remedy(choices, message):
    with pytest.raises(assay.UsageError, match=message):
        Options.of(**choices)


def test_a_client_cannot_ask_a_server_for_its_files(tmp_path):
    assert not {"include", "env"} & RequestOptions.model_fields.keys()
    assert not {"views", "surroundings"} & PackedJob.model_fields.keys()
    with pytest.raises(assay.UsageError, match="only its owner"):
        PackedJob.of(Job.from_text(DOUBLE, "", Options.of(include=[tmp_path])))


def test_another_candidate_is_a_baseline_again_and_again(bench):
    register = "torch.library.define('mine::op', '(Tensor x) -> Tensor')"
    slow = kernel("import time; time.sleep(0.02); return (x * 2).cpu().to(x.device)", top=register)
    write(bench.folder, {"slow.py": slow, "wrong.py": kernel("x * 3", top=register)})
    verdict = expect(bench.judge(DOUBLE, kernel("x + x"), baseline=bench.folder / "slow.py"), "accepted")
    assert verdict.workloads[0].timing.baseline.call_ns > 15e6
    assert "baseline-differs" not in warnings(verdict)
    verdict = expect(bench.judge(DOUBLE, kernel("x + x"), baseline=bench.folder / "wrong.py"), "accepted")
    assert "baseline-differs" in warnings(verdict)


@pytest.mark.parametrize(("least", "status"), [(0, 0), (1e6, 1)])
def test_a_least_speedup_decides_the_exit_status(cpu, least, status):
    flags = "--target", "cpu", "--time-budget", 0, "--json", "--min-speedup", least
    finished = run_command("judge", *cpu.write(DOUBLE, kernel("x + x")), *flags)
    assert (finished.returncode, json.loads(finished.stdout)["status"]) == (status, "accepted")
    assert ("1e+06x is required" in finished.stderr) == bool(status)
