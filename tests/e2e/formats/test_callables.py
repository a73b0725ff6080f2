import base64
import functools
import importlib.util
import runpy
import subprocess
import sysconfig
import threading
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from support import trace_files
from support.judging import RELU, expect, problem, run_cell, warnings

import assay
from assay.formats.callables import manifest
from assay.formats.callables.files import input_files
from assay.judging.api import job_for, with_replay
from assay.judging.options import Options

X = torch.randn(16, 32, generator=torch.Generator().manual_seed(0))
WEIGHT = torch.randn(32, 32)  # importing this file again would draw another
NATIVE = """#include <Python.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>
static PyObject* twice(PyObject*, PyObject* x) { return PyNumber_Add(x, x); }
static PyMethodDef methods[] = {{"twice", twice, METH_O, 0}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "built_here", 0, 0, methods};
PyMODINIT_FUNC PyInit_built_here() { return PyModuleDef_Init(&module); }
static void copy(StableIValue* stack, uint64_t, uint64_t) {
  AtenTensorHandle x = (AtenTensorHandle)stack[0];
  aoti_torch_clone(x, (AtenTensorHandle*)stack);
  aoti_torch_delete_tensor_object(x);
}
static TorchLibraryHandle schemas, kernels;
static int failed = aoti_torch_library_init_def("built_here_ops", __FILE__, 1, &schemas) ||
                    aoti_torch_library_def(schemas, "copy(Tensor x) -> Tensor") ||
                    aoti_torch_library_init_impl("built_here_ops", "CPU", __FILE__, 2, &kernels) ||
                    aoti_torch_library_impl(kernels, "copy", copy);
"""


def project(x):
    return x @ WEIGHT


def job(reference, candidate, inputs):
    return job_for(reference, candidate, inputs, Options.of(target="cpu"), "test")


def test_a_function_keeps_the_tensors_that_it_holds_and_they_are_widened_with_it(cpu):
    expect(cpu.judge_callables(project, functools.partial(F.linear, weight=WEIGHT.T), X), "accepted")
    wrong = expect(cpu.judge_callables(project, lambda x: x @ WEIGHT.T, X), "wrong_answer")
    assert "no-float64" not in warnings(wrong)


def test_examples_keep_their_form_and_are_fresh_in_every_call(cpu):
    whole = torch.randn(64, 48).bfloat16()
    examples = {"left": whole[8:24, ::2], "right": whole[8:24, :24], "rows": torch.arange(4), "scale": 3}

    def reference(*, scale, rows, left, right):
        return (left + right)[rows] * scale

    def checking(left, right, rows, scale):
        assert (left.dtype, left.stride(), left.data_ptr()) == (torch.bfloat16, (48, 2), right.data_ptr())
        assert (rows.tolist(), scale) == ([0, 1, 2, 3], 3)
        return (left[:4] + right[:4]) * 3

    expect(cpu.judge_callables(reference, checking, examples), "accepted")
    answers = []

    def remembering(x):
        answers.append(x.relu())
        return answers[0].clone()

    expect(cpu.judge_callables(torch.relu, remembering, [X]), "wrong_answer")


def test_a_module_gets_the_references_weights_also_behind_a_bound_method(cpu):
    cell = run_cell("""
        class Block(nn.Module):
            def __init__(self):
                super().__init__()
                self.linear, self.norm = nn.Linear(32, 8), nn.LayerNorm(8)
            def forward(self, x):
                return self.norm(self.linear(x))
            def unscaled(self, x):
                return F.layer_norm(self.linear(x), [8], bias=self.norm.bias)
    """)
    verdict = expect(cpu.judge_callables(cell.Block(), cell.Block().forward, [X]), "accepted")
    assert "linear.weight" in next(each.note for each in verdict.workloads[0].checks if each.id == "weights")
    expect(cpu.judge_callables(cell.Block(), cell.Block().unscaled, [X]), "wrong_answer", "moved off")


def test_an_operator_from_a_cell_is_found_by_name_with_its_gradient(cpu):
    cell = run_cell("""
        import functools
        @functools.cache
        def power():
            return 2
        @torch.library.custom_op("from_a_cell::square", mutates_args=())
        def square(x: torch.Tensor) -> torch.Tensor:
            return x ** power()
        square.register_autograd(
            lambda ctx, gradient: 2 * gradient * ctx.saved_tensors[0],
            setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
        )
        def kernel(x):
            return torch.ops.from_a_cell.square(x)
        def draw(rows=4):
            return torch.randn(rows, 9)
    """)
    reference, choices = torch.ops.aten.square.default, {"backward": True, "constants": {"rows": 7}}
    verdict = expect(cpu.judge_callables(reference, cell.kernel, cell.draw, **choices), "accepted")
    assert [each.id for each in verdict.workloads] == ["rows=7", "backward"]
    with pytest.raises(assay.UsageError, match=r"no parameter named depth\. It has: rows"):
        cpu.judge_callables(reference, cell.kernel, cell.draw, constants={"depth": 7})


def test_an_operator_of_an_imported_file_is_registered_by_importing_it(cpu, monkeypatch):
    (cpu.folder / "registers_ops.py").write_text(
        "import torch\nlibrary = torch.library.Library('from_a_file', 'DEF')\n"
        "library.define('negate(Tensor x) -> Tensor')\nlibrary.impl('negate', lambda x: 0 - x, 'CPU')\n"
    )
    monkeypatch.syspath_prepend(cpu.folder)
    importlib.import_module("registers_ops")
    expect(cpu.judge_callables(torch.Tensor.neg, torch.ops.from_a_file.negate, [X]), "accepted")


def test_a_binary_that_was_loaded_earlier_travels_as_a_library_and_as_a_module(cpu):
    binary, root = cpu.folder / "built_here.so", Path(torch.__file__).parent
    flags = [f"-I{root}/include", f"-I{sysconfig.get_path('include')}", f"-L{root}/lib", "-ltorch_cpu"]
    command = ["c++", "-shared", "-fPIC", "-xc++", "-", "-o", binary, *flags]
    subprocess.run(command, input=NATIVE, text=True, check=True)
    torch.ops.load_library(binary)
    operator = torch.ops.built_here_ops.copy
    expect(cpu.judge_callables(torch.clone, operator, [X]), "accepted")
    # As load_inline leaves it: in no folder of the path, and not in sys.modules.
    extension = importlib.util.module_from_spec(importlib.util.spec_from_file_location("built_here", binary))
    twice = extension.twice
    expect(cpu.judge_callables(lambda x: 2 * x, lambda x: twice(operator(x)), [X]), "accepted")


def test_torch_compile_keeps_its_back_end_and_its_options(cpu):
    def doubling(graph, _):
        return lambda *inputs: [2 * each for each in graph(*inputs)]

    compiled = torch.compile(project, backend=doubling, fullgraph=True)
    expect(cpu.judge_callables(lambda x: 2 * project(x), compiled, [X]), "accepted")


def test_a_callable_answers_a_problem_in_another_format(cpu):
    stated, _ = cpu.write(problem("self.linear(x)", init="self.linear = nn.Linear(257, 4)"), "")
    cell = run_cell("""
        class Mine(nn.Module):
            def __init__(self):
                super().__init__()
                self.linear = nn.Linear(257, 4)
            def forward(self, x):
                return x @ self.linear.weight.T + self.linear.bias
    """)
    expect(cpu.judge_callables(stated, cell.Mine), "accepted")
    expect(cpu.judge_callables(cpu.write(RELU, "")[0], torch.abs), "wrong_answer")
    definition = trace_files.write_problem(cpu.folder / "relu")
    expect(cpu.judge_callables(definition, lambda x, scale: scale * x.relu()), "accepted")


def test_a_crash_shows_the_cells_line_and_is_replayed_by_its_seed(cpu):
    cell = run_cell("def kernel(x):\n    return x.view(7)")
    verdict = cpu.judge_callables(torch.relu, cell.kernel, [X])
    expect(verdict, "runtime_error", "cell.py:5: RuntimeError", "return x.view(7)")
    assert with_replay(job(torch.relu, cell.kernel, [X]), verdict).replay == "assay.judge(..., seed='test')"


def test_the_same_code_gives_the_same_job_and_other_weights_another():
    text = "class Scale(nn.Module):\n    def forward(self, x):\n        return x * w\nw = torch.ones(1) * {}"
    first, again, other = (job(torch.relu, run_cell(text.format(n)).Scale(), [X]) for n in (2, 2, 3))
    assert first == again
    assert first.hashes()["candidate"] != other.hashes()["candidate"]


def test_the_candidates_process_gets_neither_the_examples_nor_what_the_reference_holds():
    spec = job(project, lambda x: x, [X]).spec("cpu")

    def holds(role, tensor):
        return base64.b64encode(tensor.numpy())[:64].decode() in spec.load_request(role).model_dump_json()

    assert [holds("reference", each) for each in (X, WEIGHT)] == [True, True]
    assert [holds("candidate", each) for each in (X, WEIGHT)] == [False, False]


@pytest.mark.parametrize(
    ("script", "is_imported"),
    [
        ("def f(x): return x\nif __name__ == '__main__':\n    x = 2\n    {}", True),
        ("def f(x): return x * scale\nif __name__ == '__main__':\n    scale = 2\n    {}", False),
        ("def f(x): return x\n{}", False),
    ],
)
def test_a_script_is_imported_only_if_that_gives_the_same_function_and_judges_nothing(
    tmp_path, script, is_imported
):
    (path := tmp_path / "script.py").write_text(script.format("made = convert(f)"))
    names = {"convert": lambda function: input_files(torch.relu, [function], X)[1][0].source}
    made = runpy.run_path(str(path), names, "__main__")["made"]
    assert ("script.py" in made.companions) is is_imported


def test_what_cannot_travel_is_named_with_the_remedy(monkeypatch):
    lock = threading.Lock()

    def locked(x):
        with lock:
            return x

    library = run_cell("""
        library = torch.library.Library("low_level", "DEF")
        library.define("same(Tensor x) -> Tensor")
        library.impl("same", torch.clone, "CPU")
    """).library
    monkeypatch.setattr(manifest, "MAX_BYTES", 1 << 20)
    large = torch.ones(1 << 19)
    for arguments, message in [
        ((torch.relu, locked, [X]), "candidate cannot be sent .* `lock` in locked.* inside the function"),
        ((torch.ops.low_level.same, torch.relu, [X]), f"reference uses .* {library.ns}::same.*custom_op"),
        ((torch.relu, torch.relu, [large]), "holds 3 MiB, and at most 1 MiB .* function that draws"),
        ((torch.relu, torch.relu, [torch.arange(9)]), "no tensor of floats .* function that draws"),
        ((torch.relu, torch.relu, [X, lock]), "type lock.*functools.partial"),
        ((torch.relu, torch.relu, None), "together with `inputs`"),
        ((torch.relu, X, [X]), "candidate must be a path or a callable, not Tensor"),
        ((RELU, "kernel.py", None), "problem is source text. Save it in a file"),
    ]:
        with pytest.raises(assay.UsageError, match=message):
            assay.judge(*arguments[:2], inputs=arguments[2])
    assert job(torch.relu, torch.relu, [large[5:9]]).problem.source.companions  # only the slice counts
