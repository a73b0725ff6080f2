"""CI runs `make demo` itself. These tests check that it would notice a failure."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


@pytest.fixture
def demo():
    return runpy.run_path(str(EXAMPLES / "demo.py"))


def test_a_refusal_for_another_reason_fails_the_demo(demo, tmp_path, capsys):
    (candidate := tmp_path / "broken.py").write_text("def (")
    demo["EXAMPLES"]["cpu"] = [(EXAMPLES / "rms_norm/problem.py", candidate, "wrong_answer")]

    assert demo["show_examples"](["cpu"]) == 1
    assert "broken.py got compile_error, but should get wrong_answer" in capsys.readouterr().err


def test_a_target_without_an_example_fails_the_demo(demo, capsys):
    assert demo["show_examples"](["riscv"]) == 1
    assert "no example for the riscv target" in capsys.readouterr().err
