"""kernelbench.com's folders, with a model for each shape."""

import pytest
from support.judging import expect, warnings

import assay

REFERENCE = """
import torch
class Model(torch.nn.Module):
    def __init__(self, n):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(n, n, dtype=torch.bfloat16) / n**0.5)
        self.norm = torch.nn.BatchNorm1d(n)
    def forward(self, x):
        return self.norm((x @ self.weight).float()).bfloat16()
ROWS, n = 4, 8
def get_inputs():
    return [torch.randn(ROWS, n, dtype=torch.bfloat16)]
def get_init_inputs():
    return [n]
"""
SOLUTION = """
import torch, reference
class Model(torch.nn.Module):
    def __init__(self, n):
        super().__init__()
        assert reference.n == n
        self.weight = torch.nn.Parameter(torch.empty(n, n, dtype=torch.bfloat16))
        self.norm = torch.nn.BatchNorm1d(n)
    def load_state_dict(self, state, **options):
        super().load_state_dict(state, **options)
        self.wide = self.weight.float()
    def forward(self, x):
        assert not self.training
        return self.norm(torch.matmul(x.float(), self.wide)).bfloat16()
"""
FILES = {
    "reference.py": REFERENCE,
    "shapes.py": "WIDE = 96\nSHAPES = [{'rows': 16, 'n': 64}, {'rows': 3, 'n': WIDE}]",
    "problem.yaml": "tolerance:\n  torch.bfloat16: 5e-2\nforbidden: [torch.matmul]\n",
    "run_solution.py.txt": SOLUTION,
}


def judged(bench, changes=None, problem=".", **options):
    for name, text in (FILES | (changes or {})).items():
        (bench.folder / name).write_text(text)
    return bench.judge_files(bench.folder / problem, bench.folder / "run_solution.py.txt", **options)


@pytest.mark.parametrize("rules", ["strict", "source"])
def test_each_shape_is_a_workload_with_the_references_weights(bench, rules):
    verdict = expect(judged(bench, rules=rules), "accepted")
    assert [(each.id, each.inputs) for each in verdict.workloads] == [
        ("rows=16, n=64", ("bfloat16[16, 64]",)),
        ("rows=3, n=96", ("bfloat16[3, 96]",)),
    ]
    assert verdict.passes_source_rules
    assert "refused-at-home" in warnings(verdict)


@pytest.mark.parametrize(
    ("fault", "phrase"),
    [
        ("torch.matmul(x.float()[:, :64], self.wide[:64])", "Workload rows=3, n=96"),
        ("torch.matmul(x.float(), self.wide) + self.norm.running_mean", "moved off"),
    ],
)
def test_a_fault_is_found_at_any_shape(cpu, fault, phrase):
    wrong = SOLUTION.replace("torch.matmul(x.float(), self.wide)", fault)
    expect(judged(cpu, {"run_solution.py.txt": wrong}, "reference.py"), "wrong_answer", phrase)


def test_files_that_the_site_appends_lie_beside_the_solution(cpu):
    reads = "import pathlib\nassert pathlib.Path(__file__).with_name('k.cu').read_text() == '// 0.f\\n'\n"
    sidecar = "# ====\n# ===== sidecar: k.cu (7 bytes, loaded by solution.py) =====\n# ====\n\n// 0.f\n"
    expect(judged(cpu, {"run_solution.py.txt": SOLUTION + reads + sidecar}), "accepted")


def test_shapes_can_be_chosen_and_changed(cpu):
    verdict = expect(judged(cpu, workloads=["*n=96"], constants={"ROWS": 5}), "accepted")
    assert [each.inputs for each in verdict.workloads] == [("bfloat16[5, 96]",)]


@pytest.mark.parametrize(
    ("shapes", "workloads"), [("[{'rows': 2, 'n': 32}]", ["rows=2, n=32"]), ("shapes.SHAPES[:1]", None)]
)
def test_shapes_that_the_sites_check_lists_take_the_place_of_the_timed_ones(cpu, shapes, workloads):
    verdict = expect(judged(cpu, {"check.py": f"def main():\n    check_shapes = {shapes}"}), "accepted")
    assert [each.id for each in verdict.workloads] == (workloads or ["rows=16, n=64", "rows=3, n=96"])
    assert ("check-shapes" in warnings(verdict)) == bool(workloads)


def test_a_problem_without_inputs_is_called_through_run(cpu):
    run = """
def run(rows, seed, model):
    x = torch.randn(rows, 8, generator=torch.Generator().manual_seed(seed)).bfloat16()
    return {"last": model(x), "rows": rows}
"""
    files = {
        "reference.py": REFERENCE + run + "def get_inputs():\n    return []\n",
        "shapes.py": "SHAPES = [{'rows': 16}]",
    }
    expect(judged(cpu, files | {"run_solution.py.txt": SOLUTION + run}), "accepted")
    expect(
        judged(cpu, files | {"run_solution.py.txt": SOLUTION + run.replace("d(seed)", "d(42)")}),
        "wrong_answer",
    )


def test_a_file_that_makes_no_sense_is_named_with_its_field(cpu):
    with pytest.raises(assay.UsageError, match=r"problem\.yaml: tolerance\.bfloat16"):
        judged(cpu, {"problem.yaml": "tolerance: {bfloat16: -1}"})
    expect(judged(cpu, {"shapes.py": "SHAPES = [{'k': 1}]"}), "unjudgeable", "shapes.py: SHAPES sets k")
    expect(judged(cpu, {"shapes.py": "SHAPES = 3"}), "unjudgeable", "shapes.py: SHAPES must be")
