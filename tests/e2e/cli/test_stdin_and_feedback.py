import io
import json
import shlex

import pytest
from support.judging import RELU, candidate, run_command

import assay


@pytest.fixture
def piped(cpu, monkeypatch):
    def run(content, *words):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        return run_command(*words or ("judge", cpu.write(RELU, "")[0], "-"))

    return run


def test_a_candidate_from_stdin_gets_json_with_feedback_and_can_be_replayed(cpu, piped):
    wrong = candidate("x[0]").encode("utf-16")
    first = piped(wrong, "judge", cpu.write(RELU, "")[0], "-", "--target", "cpu", "--json", "--feedback")
    verdict = assay.Verdict.model_validate_json(first.stdout)
    assert (first.returncode, verdict.status) == (1, "wrong_answer")
    assert json.loads(first.stdout) == json.loads(verdict.to_json()) | {"feedback": assay.feedback(verdict)}

    again = piped(wrong, *shlex.split(verdict.replay)[1:], "--feedback")
    assert (again.returncode, again.stdout) == (1, assay.feedback(verdict) + "\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\n", "no source text on stdin"), (b"\x7fELF\0\0\0\0\0", "no source text"), (b"#" * 5**10, "4 MiB")],
    ids=["empty", "binary", "huge"],
)
def test_stdin_without_a_kernel_is_wrong_usage(piped, content, message):
    finished = piped(content)
    assert (finished.returncode, finished.stdout) == (2, "")
    assert message in finished.stderr
