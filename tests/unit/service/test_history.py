import json

import pytest
from support.servers import RIGHT, WRONG, refusal

from assay.problem import Source
from assay.service.disclosure import error_line, without_flags
from assay.verdict import Note, Verdict


def ids(api, **query):
    return [each["id"] for each in api.get("/v1/submissions", params=query).json()["submissions"]]


def test_a_submission_shows_its_problem_entrant_source_and_verdict(server, cy):
    submission = server.enter("cy", 2, name="my kernel", machine={"device": "H100"})
    shown = cy.show(submission)
    assert (shown["problem"], shown["entrant"], shown["device"]) == ("relu", "cy", "H100")
    assert shown["speedup"] == shown["verdict"]["speedup"] and not shown["outdated"]
    source = cy.get(f"/v1/submissions/{submission}/source").json()
    assert source == {"name": "my kernel", "text": RIGHT, "files": {}, "file": "candidate.py"}


def test_a_source_comes_back_as_sent_where_its_format_rewrites_it(server, cy):
    text = "def run(x, scale):\n    return x * scale\n"
    submission = server.enter("cy", problem="scaled", text=text)
    assert json.loads(server.state.submissions.job(submission).candidate.text)["kind"] == "solution"
    assert cy.get(f"/v1/submissions/{submission}/source").json()["text"] == text


def test_history_is_filtered_and_paged(server, ada, root):
    right, wrong = server.enter("ada", 2), server.enter("ada", status="wrong_answer")
    others = server.enter("bob", 3, problem="scaled")
    waiting, cancelled = ada.submit(RIGHT, WRONG)
    ada.post(f"/v1/submissions/{cancelled}/cancel")
    assert ids(root, problem="scaled") == ids(root, entrant="bob") == [others]
    assert ids(root, status="accepted", problem="relu") == [right]
    assert ids(root, state=["queued", "running"]) == [waiting]
    assert ids(ada, state=["done", "cancelled"]) == [cancelled, wrong, right]
    assert ids(ada, entrant="bob") == []
    first = ada.get("/v1/submissions", params={"limit": 2}).json()
    second = ada.get("/v1/submissions", params={"limit": 2, "before": first["next"]}).json()
    assert [each["id"] for each in first["submissions"] + second["submissions"]] == ids(ada)
    assert second["next"] is None
    assert "state" in refusal(ada.get("/v1/submissions?state=asleep"), 422)


def test_only_an_administrator_sees_who_sent_what(server, ada, root):
    server.enter("ada", 2), server.enter("ada", status="timeout"), server.enter("cy", 1)
    entrants = root.get("/v1/entrants").json()["entrants"]
    assert [(each["entrant"], each["submissions"], each["accepted"]) for each in entrants] == [
        ("ada", 2, 1),
        ("cy", 1, 1),
    ]
    refusal(ada.get("/v1/entrants"), 403)


def verdict(status, **fields):
    return Verdict(status=status, target="cpu", rules="strict", seed=None, hashes={}, **fields)


STACK = (
    '(most recent call first):\n  File "/scratch/k.py", line 7 in a\n  File "/scratch/k.py", line 2 in b\n'
)
TRACEBACK = (
    'Traceback (most recent call last):\n  File "k.py", line 5, in b\n  File "k.py", line 8, in a\nError'
)


@pytest.mark.parametrize(
    ("refused", "line"),
    [
        (verdict("timeout", log=STACK), 7),
        (verdict("memory_fault", log=STACK), 7),
        (verdict("wrong_answer", log=STACK), None),
        (verdict("runtime_error", detail=TRACEBACK), 8),
        (verdict("runtime_error", reason="Workload rows=64: k.py:8: IndexError: no"), 8),
        (verdict("compile_error", reason='k.cu:3:11: error: identifier "y" is undefined'), 3),
        (verdict("compile_error", reason="block.py:3: SyntaxError"), None),
    ],
)
def test_the_line_of_a_failure_is_found(refused, line):
    assert error_line(refused, Source(name="k.py", text="")) == line


@pytest.mark.parametrize(
    ("language", "reason", "line"),
    [
        ("c", "kernel.c:2:41: error: undeclared", 2),
        ("assembly", "kernel.s:4:3: error: unrecognized instruction", 4),
        ("c", "kernel.s:40:3: error: in the compiler's listing", None),
    ],
)
def test_the_error_line_of_a_c_problem_is_found_under_its_compilers_name(language, reason, line):
    refused = Verdict(
        status="compile_error", reason=reason, target="aarch64", rules="strict", seed=None, hashes={}
    )
    assert error_line(refused, Source(name="mine.py", text="", language=language)) == line


def test_an_entrant_is_advised_no_flag(server, cy):
    noisy = Note(
        id="noisy-clock", message="It is uncertain by ±9%. An idle machine or more --time-budget helps."
    )
    reason = "Fragile: output[0] is 1.5. `--allow overflow` accepts this with a warning."
    workloads = [{"id": "forward", "reason": reason}]
    submission = server.enter(
        "cy", status="wrong_answer", reason=reason, warnings=[noisy], workloads=workloads
    )
    told = cy.show(submission)["verdict"]
    assert told["reason"] == told["workloads"][0]["reason"] == "Fragile: output[0] is 1.5."
    assert told["warnings"] == [{"id": "noisy-clock", "message": "It is uncertain by ±9%."}]


def test_a_compilers_own_flags_are_still_advised():
    reason = "k.cu:1: error: It is constexpr. The flag '--expt-relaxed-constexpr' allows it."
    assert without_flags(verdict("compile_error", reason=reason)).reason == reason
