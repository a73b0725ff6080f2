"""An evaluator for OpenEvolve, which evolves a kernel with Assay as the judge. See docs/agents.md."""

from pathlib import Path

import assay

PROBLEM = Path(__file__).resolve().parents[1] / "rms_norm" / "problem.py"

# Each of OpenEvolve's processes loads this file, and so has a warm judge of its own.
JUDGE = assay.Judge(workers=1, timeout=60)


def score(program_path, problem=PROBLEM):
    """Returns the metrics, and the text for the model's next prompt."""
    [verdict] = JUDGE.batch([(Path(problem), Path(program_path).read_text(encoding="utf-8"))])
    reward = assay.Reward(JUDGE).of(verdict)
    if reward is None:  # OpenEvolve then logs the cause, and tries again
        raise RuntimeError(assay.feedback(verdict))
    metrics = {
        "combined_score": reward,
        "correct": float(verdict.accepted),
        "speedup_low": verdict.speedup.low if verdict.speedup else 0.0,
    }
    return metrics, {"feedback": assay.feedback(verdict)}


def evaluate(program_path, problem=PROBLEM):
    from openevolve.evaluation_result import EvaluationResult

    return EvaluationResult(*score(program_path, problem))
