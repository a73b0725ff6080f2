import json
from pathlib import Path

import pytest
from support import trace_files
from support.gpumode_files import write_task
from support.judging import RELU, candidate, kernel, plain_problem, problem, run_command
from support.tensara_files import CURRENT

import assay
from assay.health.finding import MAX_DEPTH, find_problems

OWN = plain_problem("torch.randn(99)", "x.exp()")
PARTLY_CONSTANT = """import torch
from sizes import inputs
WORKLOADS = [{"width": 1}, {"width": 9}]
def reference(x):
    return x.softmax(-1)
"""
SIZES = "import torch\ndef inputs(width):\n    return torch.randn(40, width)\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def check(*words):
    return run_command("check", *words, "--target=cpu")


def test_each_problem_of_a_folder_is_named_with_its_flaw(tmp_path):
    files = {
        "1_huge.py": b"\xef\xbb\xbf" + RELU.replace("48,", "1 << 40,").replace("\n", "\r\n").encode(),
        "2_clamped.py": problem("x.clamp(min=1)"),
        "10_zero.py": problem("x - x"),
        "11_raises.py": problem("x @ x"),
        "12_typo.py": RELU.replace("class Model(nn.Module):", "clas Model(nn.Module):"),
        "own/problem.py": PARTLY_CONSTANT,
        "own/sizes.py": SIZES,
        "own/kernel.py": kernel("x"),
        "unfinished.py": OWN.replace("def reference", "def refrence"),
        "zero_bias.py": plain_problem("torch.randn(9), torch.zeros(9)", "x + bias", "x, bias"),
    }
    trace_files.write_problem(write(tmp_path, files) / "sol")
    finished = check(tmp_path, "--set", "rows=7", "--workers=2", "--json")
    report = assay.CheckReport.model_validate_json(finished.stdout)
    found = {each.name: each for each in report.problems}
    assert [(each.name, each.status) for each in report.problems] == [
        ("1_huge", "sound"),
        ("2_clamped", "fixed_answer"),
        ("10_zero", "constant"),
        ("11_raises", "broken"),
        ("12_typo", "broken"),
        ("own", "fixed_answer"),
        (trace_files.definition()["name"], "sound"),
        ("zero_bias", "sound"),
    ]
    assert (finished.returncode, json.loads(finished.stdout)["schema"]) == (1, 1)
    assert (found["1_huge"].constants, found["own"].constants) == ({"rows": "7"}, {})
    assert "11_raises.py:11" in found["11_raises"].reason
    assert "12_typo.py:6: SyntaxError" in found["12_typo"].reason
    assert ("width=1" in found["own"].reason, "width=9" in found["own"].reason) == (True, False)
    assert found["zero_bias"].warnings == ()
    assert [Path(each.path).name for each in report.passed_over] == ["unfinished.py"]


def test_a_lesser_flaw_is_shown_as_text_and_does_not_fail_the_command(tmp_path):
    files = {"[red]\x1bc.py": problem("x.clamp(min=1)"), "half.py": "def inputs(): pass"}
    finished = check(write(tmp_path, files), "--set", "rows=5")
    assert (finished.returncode, "Checked with rows=5." in finished.stdout) == (0, True)
    assert "[red]\\x1bc: passed by a fixed answer" in finished.stdout
    assert "It defines inputs, but not reference." in finished.stdout


@pytest.mark.aarch64
def test_a_c_problem_is_checked_with_no_candidate(tmp_path):
    axpy = Path(assay.__file__).parents[2] / "examples/axpy"
    seen = []
    report = assay.check(axpy, target="cpu", progress=seen.append)
    assert [(each.name, each.status) for each in report.problems] == [("axpy", "sound")]
    assert seen[-1].problems == report.problems


def test_problems_of_every_format_are_told_from_the_files_beside_them(tmp_path):
    problems = {
        "com/problem.yaml": "",
        "loop.c": "#pragma assay x[8]\n",
        "own.py": OWN + kernel("x"),
        "set/definitions/cut.json": '{"name": ',
        "tensara/def.py": CURRENT,
        "torn.py": "def inputs(:\n",
        "unreadable.py": b"\0\0\0\0\0",
    }
    others = {
        "com/reference.py": RELU,
        "com/shapes.py": "",
        "com/solution.py": RELU,
        "copies_the_problem.py": RELU + candidate("x"),
        "fast.c": "void f() {}",
        "generator.py": f'TEMPLATE = """\n{RELU}\n{OWN}"""',
        "script.py": "inputs = 1\nreference = 2",
        "set/workloads/cut.jsonl": "",
        "settings.json": "{}",
        "test_own.py": "from own import inputs, reference\ndef test_it(): pass",
        "tensara/problem.py": "class Problem:\n    def reference_solution(self): pass",
        "notes.py": "print 'old'",
        ".cache/a.py": RELU,
        "env/pyvenv.cfg": "",
        "env/a.py": RELU,
    }
    write(tmp_path, problems | others)
    (tmp_path / "task").mkdir()
    write_task(tmp_path / "task")
    (tmp_path / "task/again").symlink_to(tmp_path)
    found = find_problems([tmp_path, tmp_path / "own.py", tmp_path / "com/reference.py"])
    assert sorted(str(path.relative_to(tmp_path)) for path in found.problems) == sorted(
        [*problems, "task/relu/task.yml"]
    )
    assert [path.name for path in found.doubtful] == ["notes.py"]


def test_wrong_usage_names_its_cause(tmp_path):
    write(tmp_path, {"a/relu.py": RELU, "b/kernel.py": kernel("x"), "c/" + "d/" * (MAX_DEPTH + 1) + "x": ""})
    for words, phrase in [
        ([tmp_path / "missing.py"], "No such file"),
        ([tmp_path / "b"], "There is no problem"),
        ([tmp_path / "c"], "folders deep"),
        ([tmp_path / "a", "--set", "row=7"], "No problem has a constant named row"),
    ]:
        finished = check(*words)
        assert (finished.returncode, phrase in finished.stderr) == (2, True), finished.stderr
    finished = check(tmp_path / "b/kernel.py")
    assert (finished.returncode, "is not a problem" in finished.stdout) == (1, True)
