"""What only real verdicts can show of a contest."""

import pytest
from support.judging import plain_problem
from support.servers import PAST, QUICK, refusal

PUBLIC = """import torch
WORKLOADS = [{"rows": 64}]
def inputs(rows):
    return (torch.randn(rows),)
def reference(x):
    return x * 2
"""
HIDDEN = PUBLIC.replace("64}]", "104729}]")
TELLS = """import gc
print([each for each in gc.get_objects() if type(each).__name__ == "Problem"])
def kernel(x):
    print("rows", len(x), flush=True)
    assert len(x) == 64, len(x)
    return x + x
"""


def add(root, name, text, **options):
    return root.post("/v1/problems", json={"name": name, "text": text, "options": QUICK | options})


@pytest.mark.parametrize(
    ("reference", "cause"), [("return x.nothing()", "nothing"), ("return torch.zeros_like(x)", "constant")]
)
def test_a_problem_that_cannot_be_judged_is_refused_with_the_cause(root, reference, cause):
    assert cause in refusal(add(root, "broken", plain_problem("return (torch.randn(8),)", reference)), 400)


def test_the_sources_rules_take_a_problem_that_the_strict_ones_refuse(root):
    constant = plain_problem("return (torch.randn(8),)", "return torch.zeros_like(x)")
    assert add(root, "constant", constant, rules="source").json()["health"] == "sound"
    root.delete("/v1/problems/constant")


def test_a_candidate_that_prints_what_it_sees_gives_no_hidden_workload_away(root, cy):
    assert add(root, "secret", PUBLIC).json()["workloads"] == ["rows=64"]
    assert root.put("/v1/problems/secret/hidden", json={"text": HIDDEN}).json()["workloads"] == [
        "rows=104729"
    ]
    public = cy.judge(TELLS, problem="secret")
    assert public["status"] == "accepted" and 'WORKLOADS = [{"rows": 64}]' in public["log"]
    root.put("/v1/problems/secret/rules", json={"deadline": PAST})
    (final,) = root.post("/v1/problems/secret/final").json()["submissions"]
    ((_, told),) = cy.events(final["id"])
    assert told["status"] == "runtime_error" and "104729" not in str(told | {"id": "", "original": ""})
    assert "rows 104729" in root.verdict(final["id"])["log"]
    root.delete("/v1/problems/secret")


def test_a_timeout_names_its_line_and_none_of_the_servers_files(root, cy):
    add(root, "brief", PUBLIC, timeout=1)
    (submission,) = cy.submit("def kernel(x):\n    import time\n    time.sleep(999)\n", problem="brief")
    verdict = cy.verdict(submission)
    assert (verdict["status"], cy.show(submission)["error_line"]) == ("timeout", 3)
    assert "judging/worker" not in verdict["log"]
    root.delete("/v1/problems/brief")
