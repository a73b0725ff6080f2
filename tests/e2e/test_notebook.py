"""The example notebook in a real kernel, whose cells run inside an event loop."""

from pathlib import Path

import pytest

from assay import Status, Verdict
from assay.verdict import Evidence, Note, WorkloadResult

NOTEBOOK = Path(__file__).resolve().parents[2] / "examples" / "notebook.ipynb"


def test_the_example_notebook_shows_a_refusal_and_then_a_speedup(tmp_path, no_gpu):
    nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbclient.NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    wrong, right = (each.data for each in outputs if each.output_type == "execute_result")
    assert wrong["text/plain"].startswith("<Verdict wrong_answer: It lacks weight")
    assert "WRONG ANSWER" in wrong["text/html"]
    assert "assay.judge(..., seed=" in wrong["text/html"]
    assert right["text/plain"].startswith("<Verdict accepted: ")
    assert len(right["text/plain"]) < 100
    assert "95% interval" in right["text/html"]


def test_a_candidates_text_stays_text_in_the_html():
    text = "<script>alert(1)</script>\x1b"
    verdict = Verdict(
        **dict.fromkeys(("reason", "detail", "log", "replay"), text),
        status=Status.RUNTIME_ERROR,
        workloads=(WorkloadResult(id=text), WorkloadResult(id="other", inputs=(text,))),
        warnings=(Note(id="any", message=text),),
        target="cpu",
        rules="strict",
        seed=None,
        hashes={},
    )
    html = verdict._repr_html_()
    assert html.count(r"&lt;script&gt;alert(1)&lt;/script&gt;\x1b") == 7
    assert "<script" not in html


def test_the_html_drops_the_judges_own_frames_from_a_log():
    log = (
        "Stack (most recent call first):\n"
        '  File "candidate.py", line 3 in kernel\n'
        '  File "/opt/assay/judging/worker/main.py", line 9 in call\n'
    )
    verdict = Verdict(status=Status.TIMEOUT, log=log, target="cpu", rules="strict", seed=None, hashes={})
    html = verdict._repr_html_()
    assert ("line 3 in kernel" in html, "main.py" in html) == (True, False)


@pytest.mark.parametrize(("replay", "advice"), [("assay judge", "with --set rows=3"), ("", "with rows=3")])
def test_a_smaller_case_names_the_flag_only_where_it_can_be_given(replay, advice):
    evidence = Evidence(kind="wrong", probe="stock", call=1, smaller_case={"rows": "3"})
    fields = {"target": "cpu", "rules": "strict", "seed": None, "hashes": {}}
    verdict = Verdict(status=Status.WRONG_ANSWER, evidence=evidence, replay=replay, **fields)
    assert advice in verdict._repr_html_()
