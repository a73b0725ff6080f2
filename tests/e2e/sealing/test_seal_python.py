"""Solutions in KernelBench's format and Assay's own. With no torch header, they build quickly."""

import json
import marshal
import os
import shutil
from pathlib import Path

import pytest
from support import trace_files
from support.gpumode_files import write_task
from support.judging import Bench, candidate, expect, kernel, plain_problem, problem, run_command

import assay
from assay.formats import sealed
from assay.problem import Source
from assay.sealing.wrapper import Wrapper

MARKER = "planted_" + "7be2d4"
LOAD_INLINE = "from torch.utils.cpp_extension import load_inline\n"
ON_THE_CPU = f"""// {MARKER}
#include <cstdint>
void scale(const float* x, float* y, int64_t count) {{
    for (int64_t {MARKER} = 0; {MARKER} < count; ++{MARKER}) y[{MARKER}] = 3 * x[{MARKER}];
}}
"""
ON_THE_GPU = f"""// {MARKER}
#include <cstdint>
__global__ void tripled(const float* x, float* y, int64_t count) {{
    int64_t {MARKER} = blockIdx.x * 256 + threadIdx.x;
    if ({MARKER} < count) y[{MARKER}] = 3 * x[{MARKER}];
}}
void scale(const float* x, float* y, int64_t count) {{
    if (count) tripled<<<(count + 255) / 256, 256>>>(x, y, count);
}}
"""
BINDING = """#include <Python.h>
#include <cstdint>
void scale(const float* x, float* y, int64_t count);
static PyObject* call(PyObject*, PyObject* arguments) {
    long long x, y, count;
    if (!PyArg_ParseTuple(arguments, "LLL", &x, &y, &count)) return nullptr;
    scale((const float*)x, (float*)y, count);
    Py_RETURN_NONE;
}
static PyMethodDef methods[] = {{"scale", call, METH_VARARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "triple", nullptr, -1, methods};
PyMODINIT_FUNC PyInit_triple() { return PyModule_Create(&definition); }
"""
CALL = "y = torch.empty_like(x)\nbuilt.scale(x.data_ptr(), y.data_ptr(), x.numel())\nreturn y"
TRIPLE = problem("3 * x")
SEEKS = """
import gc, os, sys
assert not os.path.exists({out!r})
assert "triple-" not in open("/proc/self/maps").read()
assert not any(isinstance(each, dict) and "wrapper." + "bytecode" in each for each in gc.get_objects())
"""


def triple(sources, init=""):
    top = f"{LOAD_INLINE}# {MARKER}\nbuilt = load_inline('triple', {sources}, no_implicit_headers=True)"
    return candidate(CALL, top=top, init=init)


def seal(bench, problem_text, solution_text, *flags):
    problem_file, solution = bench.write(problem_text, solution_text)
    out = bench.folder / "sealed"
    return out, run_command("seal", "build", solution, "--problem", problem_file, "--out", out, *flags)


def holding_the_marker(*folders):
    files = (path for folder in folders for path in Path(folder).rglob("*") if path.is_file())
    return [path for path in files if path.stat().st_size < 1 << 24 and MARKER.encode() in path.read_bytes()]


@pytest.fixture(scope="module")
def kernelbench(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("sealing"), "cpu")
    out, finished = seal(bench, TRIPLE, triple(repr([ON_THE_CPU, BINDING]), "self.n = cols"))
    assert finished.returncode == 0, finished.stderr
    return out


def test_a_kernelbench_solution_leaves_no_source_and_is_judged_by_its_binary(kernelbench, cpu):
    names = {str(path.relative_to(kernelbench)) for path in kernelbench.rglob("*.*")}
    assert names == {"manifest.json", "problem.py", "wrapper.bytecode", "extensions/triple.so"}
    assert not holding_the_marker(kernelbench, os.environ["ASSAY_CACHE_DIR"])
    verdict = expect(cpu.judge_files(kernelbench, kernelbench), "accepted")
    assert (verdict.own_kernels.needed, verdict.builds) == (True, ())


def test_it_is_the_baseline_of_a_candidate_that_cannot_find_it(kernelbench, cpu):
    seeker = candidate("x + x + x", top=SEEKS.format(out=str(kernelbench)))
    verdict = expect(cpu.judge(TRIPLE.replace("\n", "\r\n"), seeker, baseline=kernelbench), "accepted")
    assert verdict.workloads[0].timing.baseline.scored_ns > 0
    assert "baseline" in verdict.hashes


def test_it_is_refused_for_another_problem_other_constants_or_a_changed_file(kernelbench, cpu):
    with pytest.raises(assay.UsageError, match="another problem"):
        cpu.judge(problem("4 * x"), candidate("4 * x"), baseline=kernelbench)
    with pytest.raises(assay.UsageError, match="another problem"):
        trace_files.judge(cpu, trace_files.python("return x"), baseline=kernelbench)
    with pytest.raises(assay.UsageError, match="sealed with the problem's own cols"):
        cpu.judge(TRIPLE, candidate("3 * x"), baseline=kernelbench, constants={"rows": 5})
    copy = shutil.copytree(kernelbench, cpu.folder / "copy")
    (copy / sealed.WRAPPER).write_bytes(b"other")
    with pytest.raises(assay.UsageError, match=r"wrapper\.bytecode has changed"):
        cpu.judge(TRIPLE, candidate("3 * x"), baseline=copy)


def test_ones_own_format_is_sealed_from_a_file_beside_it_over_an_earlier_seal(kernelbench, cpu):
    out = shutil.copytree(kernelbench, cpu.folder / "sealed")
    (out / "notes.txt").write_text("mine")
    (cpu.folder / "factor.py").write_bytes("# coding: latin-1\nFACTOR = len('äöü')\n".encode("latin-1"))
    exported = 'extern "C" __attribute__((visibility("default"))) void scale'
    (cpu.folder / "scale.cpp").write_text(ON_THE_CPU.replace("void scale", exported))
    top = """
        import ctypes
        from torch.utils import cpp_extension
        built = ctypes.CDLL(cpp_extension.load("scaling", ["scale.cpp"], is_python_module=False))
        built.scale.argtypes = [ctypes.c_int64] * 3
    """
    own = plain_problem("torch.randn(n)", "FACTOR * x", top="from factor import FACTOR")
    _, finished = seal(cpu, own.replace("inputs()", "inputs(n=300)"), kernel(CALL, top=top), "--json")
    assert json.loads(finished.stdout)["path"] == str(out / "extensions/scaling.so"), finished.stderr
    assert [path.name for path in out.glob("extensions/*")] == ["scaling.so"]
    assert ((out / "notes.txt").read_text(), holding_the_marker(out)) == ("mine", [])
    (cpu.folder / "factor.py").unlink()
    expect(cpu.judge_files(out, out, baseline=out, constants={"n": 77}), "accepted")


@pytest.mark.parametrize(
    ("solution", "status", "phrase"),
    [
        (candidate("3 * x"), 2, "Python alone cannot be sealed"),
        ("import triton.language as tl\n" + triple("''"), 2, "imports triton"),
        (triple("''") + f"{MARKER} = (", 2, "candidate.py:15: it is not valid Python"),
        (triple("SOURCE", f"print({ON_THE_CPU!r})"), 2, "candidate.py:10: this string holds C++"),
        (candidate("load_inline('late', '').run(x)", top=LOAD_INLINE), 2, "is not built when the file is"),
        (triple(f"'int x = {MARKER};'"), 1, "errors at main.cpp:1"),
        (triple(MARKER), 1, "does not load"),
        (TRIPLE, 2, "belongs to both"),
    ],
    ids=["python", "triton", "syntax", "quoted", "lazy", "no-build", "no-load", "same-file"],
)
def test_what_cannot_be_sealed_is_refused_without_a_quote(cpu, solution, status, phrase):
    out, finished = seal(cpu, TRIPLE, solution)
    assert (finished.returncode, phrase in finished.stderr) == (status, True), finished.stderr
    assert MARKER not in finished.stdout + finished.stderr
    assert not out.exists()


def test_another_format_or_a_sealed_solution_is_refused(kernelbench, cpu):
    _, solution = cpu.write(TRIPLE, "")
    with pytest.raises(assay.UsageError, match="GPU MODE"):
        assay.seal(solution, problem=write_task(cpu.folder), out=cpu.folder / "out")
    with pytest.raises(assay.UsageError, match="sealed already"):
        assay.seal(kernelbench, problem=kernelbench, out=cpu.folder / "out")


@pytest.mark.parametrize(
    "builds",
    [
        "HEAD = 'SECRET'\nBODY = f'{HEAD} {BLOCK}' % ()\nBODY += 'SECRET'\nbuilt = load_inline('a', BODY)",
        "upper = 'SECRET'\nbuilt = load_inline('a', upper).upper()",
        "class A:\n    unread = 'kept'\nbuilt = load_inline('a', '') if vars(A)['unread'] else 0",
        "def text():\n    return 'SECRET'\nbuilt = load_inline(cpp_sources=text(), name='a')",
        "with open('SECRET.cu') as file:\n    text = file.read()\nbuilt = load_inline('a', text)",
        "'SECRET'\nOLD = 'SECRET'\ntry:\n    built = load_inline('a', '')\nfinally:\n    NEW = 'SECRET'",
        "class A:\n    TEXT = 'SECRET'\n    def __init__(self):\n        self.text = self.TEXT + 'SECRET'\n"
        "        self.built = load_inline('a', self.text)\nbuilt = A().built",
    ],
)
def test_the_bytecode_keeps_all_but_what_made_the_source(builds):
    rest = "unused = calls.append(BLOCK)\ndef kernel():\n    'SECRET'\n    return built, BLOCK"
    bytecode = Wrapper(Source(name="a.py", text=f"BLOCK = 64\n{builds}\n{rest}"), ["kernel"]).bytecode()
    names = {sealed.EXTENSION_LOADER: str.upper, "calls": []}
    exec(marshal.loads(bytecode), names)
    assert (names["kernel"](), names["calls"], b"SECRET" in bytecode) == (("A", 64), [64], False)


@pytest.mark.gpu
def test_a_cuda_solution_whose_constructor_wants_the_gpu_is_sealed_and_timed_against(gpu):
    solution = triple(f"{BINDING!r}, {ON_THE_GPU!r}", "self.spare = torch.zeros(1).cuda()")
    out, finished = seal(gpu, TRIPLE, solution, "--json")
    assert finished.returncode == 0, finished.stderr
    assert json.loads(finished.stdout)["architectures"]
    assert not holding_the_marker(out)
    assert expect(gpu.judge_files(out, out, baseline=out), "accepted").speedup
