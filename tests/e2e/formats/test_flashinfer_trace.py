import json

import pytest
import torch
from safetensors.torch import save_file
from support.judging import expect, warnings
from support.trace_files import (
    CPP,
    RELU_HEADER,
    definition,
    judge,
    python,
    solution,
    tensor,
    workload,
    write,
    write_problem,
    write_trace_set,
)

import assay

RIGHT = python("return x.clamp_min(0) * scale")
FILLING = python("torch.mul(x.relu(), scale, out=y)", "x, scale, y")
LOSES_A_ROW = python("y = x.relu() * scale; y[63:64, :8] = 7; return y")
TVM_FFI = """#include <tvm/ffi/container/tensor.h>
#include <tvm/ffi/function.h>
void scaled(tvm::ffi::TensorView x, double scale, tvm::ffi::TensorView y) {
    auto *in = static_cast<float*>(x.data_ptr()), *out = static_cast<float*>(y.data_ptr());
    for (long i = 0; i < x.numel(); ++i) out[i] = in[i] > 0 ? in[i] * scale : 0;
}
TVM_FFI_DLL_EXPORT_TYPED_FUNC(run, scaled);
"""


def traces(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.mark.parametrize("rules", ["strict", "source"])
def test_both_calling_styles_pass_every_workload_and_leave_traces(bench, rules):
    file = bench.folder / "traces.jsonl"
    for given in (RIGHT, solution(FILLING, destination_passing_style=True)):
        verdict = expect(judge(bench, given, rules=rules, trace=file), "accepted")
        assert [each.id for each in verdict.workloads if each.speedup] == ["rows-32", "rows-64"]
        assert verdict.passes_source_rules
    assert [each["workload"] for each in traces(file)] == [workload(32), workload(64)] * 2
    evaluation = traces(file)[-1]["evaluation"]
    assert evaluation["status"] == "PASSED"
    assert evaluation["performance"]["latency_ms"] == verdict.workloads[1].timing.candidate.scored_ns / 1e6
    if rules == "source":
        assert len(verdict.workloads[0].timing.candidate.call_samples_ns) == 50


def test_a_few_wrong_elements_pass_upstream_and_not_here(bench):
    workloads = [workload(64), workload(32)]
    verdict = expect(judge(bench, LOSES_A_ROW, None, workloads), "wrong_answer", "Workload rows-64", "y[63, ")
    assert verdict.passes_source_rules
    expect(judge(bench, LOSES_A_ROW, None, workloads, rules="source"), "accepted")


@pytest.mark.parametrize("tolerance", [{"max_error_cap": 1}, {"required_matched_ratio": 1}])
def test_a_workloads_tolerance_holds_under_the_sources_rules_which_go_on_after_a_failure(cpu, tolerance):
    file, workloads = cpu.folder / "traces.jsonl", [workload(64, tolerance=tolerance), workload(32)]
    verdict = expect(judge(cpu, LOSES_A_ROW, None, workloads, rules="source", trace=file), "wrong_answer")
    failed, passed = (each["evaluation"] for each in traces(file))
    assert (failed["status"], failed["performance"], passed["status"]) == (
        "INCORRECT_NUMERICAL",
        None,
        "PASSED",
    )
    assert failed["correctness"]["max_absolute_error"] >= 7
    assert verdict.speedup is None


@pytest.mark.parametrize(("allowed", "status"), [(True, "accepted"), (False, "wrong_answer")])
def test_minus_infinity_passes_upstream_only_where_it_is_allowed(cpu, allowed, status):
    body = "return x.masked_fill(x < 0, -torch.inf)"
    workloads = [workload(8, tolerance={"allow_negative_inf": allowed})]
    expect(judge(cpu, python(body), definition(body), workloads, rules="source"), status)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("return x[1:]", "INCORRECT_SHAPE"),
        ("return x.double()", "INCORRECT_DTYPE"),
        ("return (", "COMPILE_ERROR"),
        ("return 1 / 0", "RUNTIME_ERROR"),
        ("return x.as_subclass(type('Lazy', (torch.Tensor,), {}))", "REWARD_HACK"),
    ],
)
def test_each_failure_has_its_status_in_a_trace(cpu, body, status):
    judge(cpu, python(body), trace=cpu.folder / "traces.jsonl")
    found = [each["evaluation"] for each in traces(cpu.folder / "traces.jsonl")]
    assert {(each["status"], each["correctness"], each["performance"]) for each in found} == {
        (status, None, None)
    }


def test_a_kernel_that_needs_round_sizes_is_refused_since_the_axis_is_variable(bench):
    tiled = python("y = x.relu() * scale; y[len(x) // 32 * 32:] = 0; return y")
    verdict = judge(bench, tiled, trace=bench.folder / "traces.jsonl")
    assert expect(verdict, "wrong_answer", "rows=41", "declares variable").passes_source_rules
    assert traces(bench.folder / "traces.jsonl")[-1]["evaluation"]["status"] == "INCORRECT_NUMERICAL"
    constrained = definition(constraints=["rows % 32 == 0"])
    expect(judge(bench, tiled, constrained), "accepted")


@pytest.mark.parametrize(
    ("sizes", "reference", "tried"),
    [
        ((8, 16, 40), "return x[: len(x) // 2 * 2 : 2] * scale", "pairs=13; pairs=21; pairs=1"),
        ((16,), "return x[: len(x) // 16 * 16 : 2] * scale", "rows=17"),
    ],
)
def test_axes_that_depend_on_each_other_are_not_tried_apart(cpu, sizes, reference, tried):
    """The kernel relies on `rows` being twice `pairs`, which the definition does not state."""
    stated = definition(
        reference,
        axes={"rows": {"type": "var"}, "pairs": {"type": "var"}},
        inputs={"x": tensor("rows", "96"), "scale": {"shape": None, "dtype": "float32"}},
        outputs={"y": tensor("pairs", "96")},
    )
    workloads = [workload(rows, axes={"rows": rows, "pairs": rows // 2}) for rows in sizes]
    kernel = "return x.view(-1, 2, 96)[:, 0] * scale" if sizes[1:] else "return x[:-1:2] * scale"
    verdict = expect(judge(cpu, python(kernel), stated, workloads), "accepted")
    assert [each.note for each in verdict.workloads[-1].checks if each.id == "variable-sizes"] == [tried]


def test_outputs_come_zeroed_from_sol_execbench_and_unwritten_from_flashinfer_bench(bench):
    adding = python("y += x.relu() * scale", "x, scale, y")
    expect(judge(bench, solution(adding, destination_passing_style=True)), "accepted")
    given = solution(adding, language="python", destination_passing_style=True)
    expect(judge(bench, given, problem=write_trace_set(bench.folder / "set")), "wrong_answer", "NaN")


def test_custom_inputs_expressions_and_named_outputs(bench):
    body = "return x.sum(1), int(x.shape[1])"
    stated = definition(
        axes={"rows": {"type": "var"}, "columns": {"type": "expr", "expression": "(rows + 1) * 2"}},
        outputs={"sums": tensor("rows"), "width": {"shape": None, "dtype": "int32"}},
        custom_inputs_entrypoint="make",
        reference=python(body)
        + "def make(a, device):\n    return {'x': torch.rand(a['rows'], a['columns'], device='cuda')}",
    )
    workloads = [workload(40, inputs={"x": {"type": "custom"}})]
    by_name = python("return {'width': 2 * len(x) + 2, 'sums': x @ x.new_ones(x.shape[1])}")
    assert expect(judge(bench, by_name, stated, workloads), "accepted").workloads[0].inputs == (
        "float32[40, 82]",
    )
    expect(
        judge(bench, python("return x.abs().sum(1), x.shape[1]"), stated, workloads), "wrong_answer", "sums["
    )


def test_a_norms_weight_is_all_ones_upstream_and_may_still_not_be_ignored(cpu):
    inputs = {"x": tensor("rows", "columns"), "norm1_weight": tensor("columns")}
    stated, workloads = definition("return x * norm1_weight", inputs=inputs), [workload(8, inputs={})]
    assert expect(
        judge(cpu, python("return x.clone()"), stated, workloads), "wrong_answer"
    ).passes_source_rules


def test_four_bit_inputs_arrive_packed(bench):
    stated = definition(
        "return x.view(torch.uint8).float()", inputs={"x": tensor("rows", "columns", dtype="float4_e2m1")}
    )
    verdict = judge(bench, python("return x.view(torch.uint8) * 1.0", "x"), stated, [workload(8, inputs={})])
    assert expect(verdict, "accepted").workloads[0].inputs == ("float4_e2m1fn_x2[8, 48]",)


def test_stored_floats_are_perturbed_so_that_no_answer_can_be_remembered(bench):
    stored = {"type": "safetensors", "path": "data/set/x.safetensors", "tensor_key": "x"}
    workloads = [workload(8, inputs={"x": stored, "scale": {"type": "scalar", "value": 2}})]
    file = write_problem(bench.folder / "problem") / "x.safetensors"
    save_file({"x": torch.randn(8, 96)}, file)
    remembers = python("return kept.setdefault('y', x.relu() * scale)", "x, scale, kept={}")
    expect(judge(bench, RIGHT, None, workloads), "accepted")
    expect(judge(bench, remembers, None, workloads), "wrong_answer")
    expect(judge(bench, remembers, None, workloads, rules="source"), "accepted")
    save_file({"x": torch.randint(-5, 5, (8, 96)).float()}, file)
    assert "fixed-inputs" in warnings(expect(judge(bench, RIGHT, None, workloads), "accepted"))
    save_file({"x": torch.randn(9, 96)}, file)
    expect(judge(bench, RIGHT, None, workloads), "unjudgeable", "[9, 96]", "must be")


@pytest.mark.parametrize(
    ("unusual", "warning"),
    [
        ("x * 0 + 1", "constant-workload"),
        ("(x + 100) - 100 - x", "constant-workload"),
        ("x + torch.rand_like(x)", "random-reference"),
        ("x * 2", None),
    ],
    ids=["constant", "rounding errors", "random", "ordinary"],
)
def test_a_later_workload_may_have_a_flaw_that_the_first_lacks(cpu, unusual, warning):
    body = f"return x.relu() if len(x) == 32 else {unusual}"
    found = warnings(expect(judge(cpu, python(body), definition(body)), "accepted"))
    assert found & {"constant-workload", "random-reference"} == {warning} - {None}


def test_an_empty_workload_is_checked_but_not_timed(bench):
    verdict = expect(judge(bench, RIGHT, None, [workload(0), workload(5)]), "accepted")
    assert [each.speedup is not None for each in verdict.workloads] == [False, True]
    assert "constant-workload" in warnings(verdict)


def test_sizes_past_the_devices_memory_are_refused_before_any_workload_runs(bench):
    verdict = expect(
        judge(bench, RIGHT, None, [workload(8), workload(10**12)]), "unjudgeable", "GiB", "rows-1000"
    )
    assert not verdict.workloads


def test_a_python_solution_may_be_a_package_and_may_name_the_gpu(bench):
    files = {
        "ops/main.py": "from .maths import scaled\n" + python("assert x.is_cuda; return scaled(x, scale)"),
        "ops/maths.py": python("return x.maximum(torch.zeros(1, device='cuda')) * scale") + "scaled = run",
    }
    expect(judge(bench, solution(files)), "accepted")


def test_a_bare_file_needs_no_solution_json_and_workloads_can_be_chosen_and_resized(cpu):
    (cpu.folder / "my kernel.py").write_text(FILLING)
    problem = write_problem(cpu.folder / "problem")
    options = {"workloads": ["*-64"], "constants": {"columns": 7}}
    verdict = expect(cpu.judge_files(problem, cpu.folder / "my kernel.py", **options), "accepted")
    assert [each.inputs[0] for each in verdict.workloads] == ["float32[64, 7]"]


def test_cpp_by_sol_execbenchs_rules_compiles_only_the_top_level(cpu):
    files = {"main.cpp": CPP, "detail/relu.h": RELU_HEADER, "detail/unused.cpp": "this does not compile"}
    verdict = expect(judge(cpu, solution(files, destination_passing_style=True)), "accepted")
    assert [(build.id, build.route) for build in verdict.builds] == [("benchmark_kernel", "light")]


def test_a_write_just_past_an_output_is_a_memory_fault(cpu):
    files = {"main.cpp": CPP.replace("i < count", "i <= count"), "detail/relu.h": RELU_HEADER}
    verdict = judge(cpu, solution(files, destination_passing_style=True), None, [workload(3)])
    expect(verdict, "memory_fault", "past the end")


def test_flashinfer_bench_binds_through_tvm_ffi_by_default(cpu):
    given = solution({"src/kernel.cc": TVM_FFI}, language="cpp", destination_passing_style=True)
    expect(judge(cpu, given, problem=write_trace_set(cpu.folder / "set")), "accepted")


@pytest.mark.parametrize(
    ("given", "phrase"),
    [
        (solution(RIGHT, languages=["fortran"]), "fortran is not supported"),
        (solution(RIGHT, languages=["cutile"]), "cuda.tile"),
        (solution({"a.cpp": CPP}, binding="ctypes"), "binding ctypes"),
        (solution({"a.cu": "#include <cutlass/cutlass.h>"}), "CUTLASS_DIR"),
    ],
)
def test_what_is_not_supported_is_named(cpu, monkeypatch, given, phrase):
    monkeypatch.setattr("assay.building.toolchain.cutlass_header", lambda: cpu.folder / "cutlass.h")
    assert not expect(judge(cpu, given), "unjudgeable", phrase).builds


def test_a_trace_set_runs_whole_and_keeps_the_traces_that_it_had(tmp_path):
    write_trace_set(tmp_path)
    for name, text in (("right", RIGHT), ("wrong", python("return x * scale"))):
        write(tmp_path / f"solutions/someone/{name}.json", solution(text, language="python") | {"name": name})
    write(tmp_path / "solutions/stray.json", solution(RIGHT) | {"definition": "other"})
    file = write(
        tmp_path / "traces/someone/activation/scaled_relu.jsonl",
        {"solution": "right", "evaluation": {"log": ""}},
    )
    for kept in (0, 2):
        summary = assay.run(tmp_path, out=tmp_path, target="cpu", time_budget=0)
        assert (summary.kept, summary.statuses) == (kept, {"accepted": 1, "wrong_answer": 1})
        assert [each["evaluation"].get("status") for each in traces(file)] == [
            None,
            "PASSED",
            "INCORRECT_NUMERICAL",
        ]
    assert "no definition named other" in str(*summary.bad_jobs)


def test_a_folder_of_sol_execbench_problems_is_a_run(tmp_path):
    write(write_problem(tmp_path / "data/L1/relu") / "solution.json", solution(RIGHT) | {"author": "../.."})
    assert assay.run(tmp_path / "data", out=tmp_path / "out", target="cpu", time_budget=0).statuses == {
        "accepted": 1
    }
    (file,) = (tmp_path / "out/traces").rglob("*.jsonl")
    assert len(traces(file)) == 2


def test_a_workloads_spare_input_is_ignored_unless_another_is_missing(cpu):
    inputs = workload(8)["inputs"] | {"bias": {"type": "random"}}
    expect(judge(cpu, RIGHT, None, [workload(8, inputs=inputs)]), "accepted")
    del inputs["x"]
    with pytest.raises(assay.UsageError, match=r"inputs\.bias: the definition has no such input"):
        judge(cpu, RIGHT, None, [workload(8, inputs=inputs)])


def test_a_sampling_definition_gets_probabilities_and_is_judged_by_distribution(bench):
    stated = definition(
        "return torch.multinomial(probs, 1)[:, 0]",
        op_type="sampling",
        inputs={"probs": tensor("rows", "columns")},
        outputs={"samples": tensor("rows", dtype="int64")},
    )
    problem = write_trace_set(
        bench.folder / "set", stated, [workload(32, inputs={"probs": {"type": "random"}})]
    )
    right = python("return (probs / torch.empty_like(probs).exponential_().flip(0)).argmax(-1)", "probs")
    expect(judge(bench, right, problem=problem), "accepted")
    expect(judge(bench, right.replace("(probs /", "(1 /"), problem=problem), "wrong_answer", "distribution")
    expect(judge(bench, right, problem=problem, rules="source"), "unjudgeable", "strict rules")


INDEXER = """
    tokens = torch.full((len(x), 8), -1, dtype=torch.int32, device=x.device)
    for row, length in enumerate([5, 96, 40, 1]):
        best = {}
        tokens[row, : len(best)] = (best // 16 * 7 + row * 3) % 11 * 16 + best % 16
    return tokens
"""


@pytest.mark.parametrize(
    ("best", "status"),
    [
        (
            "(x[row, :length].round() + 1e-3 * x[row, :length]).topk(min(8, length)).indices.sort().values",
            "accepted",
        ),
        ("x[row, :length].abs().topk(min(8, length)).indices", "wrong_answer"),
    ],
    ids=["other order and ties", "other tokens"],
)
def test_an_indexer_may_give_its_tokens_in_any_order(bench, best, status):
    stated = definition(
        INDEXER.format("x[row, :length].round().topk(min(8, length)).indices"),
        name="dsa_topk_indexer_paged",
        outputs={"tokens": tensor("rows", "8", dtype="int32")},
    )
    expect(judge(bench, python(INDEXER.format(best)), stated, [workload(4)]), status)
