import runpy
from pathlib import Path

import pytest
from support.judging import RELU, candidate

EVALUATOR = Path(__file__).resolve().parents[3] / "examples" / "openevolve" / "evaluator.py"


def test_a_wrong_program_scores_zero_with_feedback_and_a_broken_problem_gets_no_score(cpu, no_gpu):
    example = runpy.run_path(EVALUATOR)
    assert example["PROBLEM"].is_file()
    problem, program = cpu.write(RELU, candidate("x + 1"))
    with example["JUDGE"]:
        metrics, artifacts = example["score"](program, problem)
        assert metrics == {"combined_score": 0, "correct": 0, "speedup_low": 0}
        assert artifacts["feedback"].startswith("The answer is wrong.")
        problem.write_text(RELU.replace("torch.relu", "torch.rule"))
        with pytest.raises(RuntimeError, match="could not be judged"):
            example["score"](program, problem)
