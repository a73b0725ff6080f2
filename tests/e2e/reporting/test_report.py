import csv
import functools
import itertools
import json
import shutil
import statistics
import subprocess
import sys

import pytest
from support.judging import lacking, run_command

import assay
from assay.batch.results import PlannedProblem, Result, RunManifest
from assay.verdict import Evidence, OwnKernels, Speedup

COMMAND = [sys.executable, "-m", "assay"]
HOSTILE = (
    "</pre><img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>\x1b[2J[red]"
)


def result(problem, outcome, number=0, **fields):
    """`outcome` is a speed-up or a status."""
    if isinstance(outcome, float):
        fields["speedup"] = Speedup(value=outcome, low=outcome * 0.9, high=outcome * 1.1, clock="device")
    fields = {
        "candidate": f"{problem}-{number}.py",
        "target": "cuda",
        "rules": "strict",
        "seed": "s",
        **fields,
    }
    return Result(problem=problem, status="accepted" if "speedup" in fields else outcome, hashes={}, **fields)


def folder(path, results, planned=None):
    path.mkdir()
    (path / "results.jsonl").write_text("".join(each.to_json() + "\n" for each in results))
    if planned:
        problems = [PlannedProblem(problem=name, candidates=names) for name, names in planned.items()]
        (path / "run.json").write_text(RunManifest(problems=problems).model_dump_json())
    return path


@pytest.fixture
def first(tmp_path):
    fragile = {"evidence": Evidence(kind="fragile", probe="huge", call=8), "passes_source_rules": True}
    results = [
        result("a", 16.0),
        result("a", "timeout", 1),
        result("b", 1.0),
        result("c", "wrong_answer", reason=HOSTILE, log=HOSTILE, candidate="=1+1;@SUM(A1)", **fragile),
        result("c", 3.0, 1),
        result("broken", "unjudgeable", reason="A fixed answer passes."),
    ]
    return folder(tmp_path / "first", results, {"unsolved": ["absent.py"]})


@pytest.fixture
def second(tmp_path):
    return folder(tmp_path / "second", [result("a", 4.0), result("b", "compile_error"), result("c", 2.0)])


def test_the_figures_follow_their_definitions(first):
    [scores] = assay.report(first).runs
    assert (scores.problems, scores.verdicts, scores.missing) == (4, 6, 1)
    assert scores.fast_p["0"].value == 2 / 4
    assert scores.fast_p["1"].model_dump() == {"value": 1 / 4, "low": 1 / 4, "high": 2 / 4}
    assert scores.pass_at_k == pytest.approx({1: (0.5 + 1 + 0.5) / 4, 2: 3 / 4})
    assert scores.speedup.model_dump() == pytest.approx({"value": 4, "low": 3.6, "high": 4.4})
    assert scores.failures == {"timeout": 1, "fragile": 1}
    assert [each.problem for each in (*scores.passes_only_source_rules, *scores.unjudgeable)] == [
        "c",
        "broken",
    ]


def test_two_runs_are_compared_by_problem(first, second):
    comparison = assay.report(first, against=second).comparison
    assert (comparison.both_accepted, comparison.only_first, comparison.only_second) == (1, ("b",), ("c",))
    assert comparison.second_over_first.value == pytest.approx(1 / 4)


@pytest.mark.parametrize("results", [[], [result("broken", "unjudgeable")]])
def test_a_run_with_nothing_to_score_has_a_report(tmp_path, results):
    [scores] = assay.report(folder(tmp_path / "run", results)).runs
    assert (scores.problems, scores.fast_p, scores.speedup) == (0, {}, None)


def test_a_run_in_progress_is_read_up_to_its_last_whole_line(second):
    with (second / "results.jsonl").open("a") as file:
        file.write('{"schema": 1, "sta')
    assert assay.report(second).runs[0].verdicts == 3


def test_no_cell_is_a_formula(first):
    assay.report(first)
    with (first / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["candidate"] for row in rows if row["kind"] == "fragile"] == ["'=1+1;'@SUM(A1)"]
    assert [float(row["speedup"]) for row in rows if row["speedup"]] == [16, 1, 3]


def test_the_command_shows_text_as_text_and_names_a_wrong_folder(first, second, tmp_path):
    report = functools.partial(run_command, "report")
    shown = report(first, second).stdout
    assert "[red]" in shown
    assert "\x1b" not in shown
    assert "25.0% (25.0% to 50.0%)" in shown
    printed = subprocess.check_output([*COMMAND, "report", first, "--json", "--out", tmp_path / "elsewhere"])
    assert json.loads(printed) == json.loads((tmp_path / "elsewhere/report.json").read_text())
    refused = report(tmp_path)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)


def test_the_page_sorts_filters_and_shows_evidence_in_a_browser_without_a_network(first, second):
    try:
        from playwright.sync_api import sync_playwright
    except ModuleNotFoundError:
        lacking("playwright")
    browser_path = shutil.which("chromium") or lacking("Chromium")
    assay.report(first, against=second)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page(offline=True)
        trouble, requests = [], []
        page.on("pageerror", lambda error: trouble.append(error))
        page.on("console", lambda message: trouble.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((first / "report.html").as_uri())

        def problems():
            return page.locator("#verdicts tbody tr:visible td:nth-child(2)").all_inner_texts()

        for _ in range(2):
            page.get_by_role("button", name="Speed-up").click()
        assert problems()[:5] == ["a", "a", "c", "c", "b"]
        page.get_by_label("Search").fill("fixed answer")
        assert problems() == ["broken"]
        page.get_by_label("Search").fill("")
        page.get_by_label("Show").select_option("source")
        page.locator("#verdicts summary:visible").click()
        assert page.locator("pre:visible").inner_text() == HOSTILE.replace("\x1b", "\\x1b")
        assert [curve.bounding_box()["height"] > 50 for curve in page.locator(".curve").all()] == [True, True]
        assert page.title().startswith("Assay")
        assert (trouble, len(requests), page.locator("img").count()) == ([], 1, 0)


def test_accepted_samples_without_a_kernel_are_listed_and_still_count(tmp_path):
    results = [
        result(name, 2.0, own_kernels=OwnKernels(needed=needed, share=0, kernels=()))
        for name, needed in (("own", True), ("library", False), ("unknown", None))
    ]
    folder(tmp_path / "run", results)
    (scores,) = assay.report(tmp_path / "run").runs
    assert [each.problem for each in scores.without_own_kernels] == ["library"]
    assert scores.fast_p["1"].value == 1
    assert (tmp_path / "run/report.html").read_text().count("needs no kernel of its own") == 1


def test_best_of_k_is_what_all_draws_of_k_samples_give(tmp_path):
    problems = {"a": [0.5, "timeout", 4.0, 2.0, 2.0, "timeout"], "b": [0.9, "timeout", 3.0], "c": ["timeout"]}
    results = [
        result(name, each, n) for name, outcomes in problems.items() for n, each in enumerate(outcomes)
    ]
    [scores] = assay.report(folder(tmp_path / "run", results)).runs
    assert list(scores.best_of_k) == [1, 2, 5, 6]
    for k, found in scores.best_of_k.items():
        bests = []  # 60 for each problem, so that all weigh the same
        for outcomes in problems.values():
            speedups = [0 if each == "timeout" else each for each in outcomes]
            draws = list(itertools.combinations(speedups, min(k, len(speedups))))
            bests += list(map(max, draws)) * (60 // len(draws))
        assert found.fast_p["0"].value == pytest.approx(scores.pass_at_k[k])
        assert found.fast_p["2"].value == pytest.approx(statistics.fmean(best > 2 for best in bests))
        assert found.fast_p["2"].high == pytest.approx(statistics.fmean(best >= 2 for best in bests))
        assert found.speedup.value == pytest.approx(statistics.geometric_mean(filter(None, bests)))


def test_groups_follow_any_key_and_count_their_missing_samples(tmp_path):
    results = [
        result("a", 2.0, extra={"model": "big", "meta": {"turn": 1}}, machine={"device": "H100"}),
        result("a", "timeout", 1, extra={"model": HOSTILE, "=1;=2": "=3"}),
        result("b", "unjudgeable"),
    ]
    run = folder(tmp_path / "run", results)
    planned = PlannedProblem(problem="c", candidates=["absent.py"], labels=[{"model": "big"}])
    (run / "run.json").write_text(RunManifest(problems=[planned]).model_dump_json())

    def groups(*keys):
        found = assay.report(run, by=keys).groups
        return [(*each.values.values(), each.problems, each.pass_at_k.get(1)) for each in found]

    assert groups("meta.turn", "machine.device") == [(None, None, 2, 0), (1, "H100", 1, 1)]
    assert groups("problem") == [("c", 1, 0), ("a", 1, 0.5), ("b", 0, None)]
    assert groups("model") == [("big", 2, 0.5), (HOSTILE, 1, 0), (None, 0, None)]
    shown = run_command("report", run, "--by", "model").stdout
    assert ("big" in shown, "\x1b" in shown) == (True, False)
    page = (run / "report.html").read_text()
    assert ("<td>big</td>" in page, "<img" in page) == (True, False)
    with (run / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["extra.=1;'=2"] for row in csv.DictReader(file)] == ["", "'=3", ""]
    with pytest.raises(assay.UsageError, match="own keys: model, meta"):
        groups("modle")
