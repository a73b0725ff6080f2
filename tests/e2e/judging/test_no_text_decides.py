"""Names, comments and positions do not change a verdict."""

import json

import pytest
from support.judging import RELU, candidate, expect, kernel, plain_problem, warnings


@pytest.mark.parametrize(
    ("top", "forward"),
    [
        ("def triton(y): return y", "triton(x)[5, 5, 5]"),
        ("import types; cupy = types.ModuleType('cupy')", "x[5, 5, 5]"),
        ("", "torch._utils._get_device_index('nothing')"),
    ],
)
def test_a_crash_is_not_put_down_to_a_missing_gpu(cpu, top, forward):
    expect(cpu.judge(RELU, candidate(forward, top=top)), "runtime_error")


def test_dropout_in_an_imported_helper_is_switched_off(cpu):
    (cpu.folder / "helper.py").write_text(
        "from torch.nn.functional import dropout\ndef noisy(x): return dropout(x, 0.3)"
    )
    text = plain_problem("torch.rand(64, 64)", "noisy(x)", top="from helper import noisy")
    assert "dropout" not in text
    verdict = expect(cpu.judge(text, kernel("F.dropout(x.T, 0.3).T")), "accepted")
    assert "dropout-off" in warnings(verdict)


def test_torchscript_still_compiles_dropout(cpu):
    top = "@torch.jit.script\ndef relu(x): return F.dropout(x.relu(), 0.5, False)"
    expect(cpu.judge(RELU, candidate("relu(x)", top=top)), "accepted")


def test_a_case_that_kills_the_reference_hides_no_other_case(cpu):
    dies = plain_problem(
        "torch.rand(99)", "if x.max() > 1e8:\n    os._exit(1)\nreturn x.abs()", top="import os"
    )
    capped = kernel("x.abs().clamp(max=1e5)")
    for scale, status in ((1e9, "accepted"), (1e6, "wrong_answer")):
        (suite := cpu.folder / "suite.json").write_text(
            json.dumps({"schema": 1, "cases": [{"probe": "signed", "scale": scale}]})
        )
        expect(cpu.judge(dies, capped, suite=suite), status)
