import csv
import functools
import itertools
import json
import shlex
import shutil
import statistics
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from support.judging import run_command
from support.reports import HOSTILE, folder, result

import assay
from assay.batch.plan import Plan
from assay.batch.results import PlannedProblem, RunManifest
from assay.batch.run_folder import RunFolder
from assay.reporting import samples
from assay.service.archive import JudgedSubmission, judged_submissions
from assay.verdict import OwnKernels, Verdict

STORED = Path(__file__).parents[1] / "released/stored"
COMMAND = [sys.executable, "-m", "assay"]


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


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n", b"\r"])
def test_a_run_in_progress_is_read_up_to_its_last_whole_line(second, line_end):
    path, half_a_character = second / "results.jsonl", "µ".encode()[:1]
    path.write_bytes(path.read_bytes().replace(b"\n", line_end) + b'{"reason": "' + half_a_character)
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
    assert "<img" not in (run / "report.html").read_text()
    assert assay.report(run, by="model").groups[0].missing_samples[0].candidate == "absent.py"
    with (run / "report.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["extra.=1;'=2"] for row in csv.DictReader(file)] == ["", "'=3", ""]
    with pytest.raises(assay.UsageError, match="own keys: model, meta"):
        groups("modle")


def test_missing_samples_are_named(tmp_path):
    run = folder(
        tmp_path / "run", [result("a", 2.0), result("c", 1.0)], {"a": ["a-0.py", "a-1.py"], "b": [], "c": []}
    )
    missing = assay.report(run).runs[0].missing_samples
    assert [(each.problem, each.candidate) for each in missing] == [("a", "a-1.py"), ("b", None)]
    assert "Missing, counted as failed\n  a: a-1.py\n  b: no candidate\n" in run_command("report", run).stdout


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("run.json", "", "run.json is empty. Repeat the `assay run` command"),
        ("run.json", "\0\0\0", "Repeat the `assay run` command"),
        ("run.json", '{"schema": 1, "probl', "Repeat the `assay run` command"),
        ("run.json", '{"schema": 2, "problems": []}', "has schema 2, and this Assay reads 1. Upgrade Assay."),
        ("results.jsonl", '{"schema": 1, "sta\n', "Remove that line."),
    ],
)
def test_a_damaged_file_of_a_run_names_the_remedy(first, name, text, words):
    (first / name).write_text(text)
    refused = run_command("report", first)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert words in refused.stderr


@pytest.mark.parametrize(
    "damage", [lambda path: path.write_text(""), Path.unlink], ids=["emptied", "removed"]
)
def test_a_run_writes_its_lost_manifest_anew_and_keeps_its_verdicts(first, damage):
    (first / "eval_results.json").write_text("{}")
    damage(first / "run.json")
    with closing(RunFolder(first, Plan(jobs=(), bad_jobs=(), problems=["a"]))) as run:
        run.begin()
    assert assay.report(first).runs[0].verdicts == 6


def test_an_emptied_manifest_without_results_is_written_anew_too(tmp_path):
    for name in ("run.json", "results.jsonl"):
        (tmp_path / name).touch()
    with closing(RunFolder(tmp_path, Plan(jobs=(), bad_jobs=(), problems=["a"]))) as run:
        run.begin()
    assert assay.report(tmp_path).runs[0].missing == 1


def test_a_run_replaces_no_manifest_that_may_be_anothers(first, tmp_path):
    for place, text, words in (
        (first, '{"schema": 2}', "Upgrade"),
        (tmp_path, "{}", "choose another folder"),
    ):
        (place / "run.json").write_text(text)
        with pytest.raises(assay.UsageError, match=words):
            RunFolder(place, Plan(jobs=(), bad_jobs=(), problems=()))


def test_the_folder_of_a_released_server_is_read_and_left_as_it_is(tmp_path):
    data = shutil.copytree(STORED / "server", tmp_path / "data")
    found = assay.report(data, by="entrant")
    submissions = list(judged_submissions(data))
    assert found.runs[0].verdicts == len(submissions) > 1
    assert {each.values["entrant"] for each in found.groups} == {each.entrant for each in submissions}
    assert (data / "assay.db").read_bytes() == (STORED / "server/assay.db").read_bytes()


def test_an_entry_that_was_judged_again_counts_once_with_its_latest_verdict(tmp_path, monkeypatch):
    def submission(number, status, original=None):
        verdict = Verdict(status=status, target="cpu", rules="strict", seed=None, hashes={})
        return JudgedSubmission(number, "relu", "ann", "k.py", "", verdict, original, final=bool(original))

    entries = [submission("1", "accepted"), submission("2", "accepted"), submission("3", "timeout", "1")]
    monkeypatch.setattr(samples, "judged_submissions", lambda _: entries)
    (tmp_path / "assay.db").touch()
    [scores] = assay.report(tmp_path).runs
    assert (scores.verdicts, scores.failures) == (2, {"timeout": 1})


def test_baselines_have_each_compilers_figures_and_their_ties(baselines):
    [kind] = assay.report(baselines).baselines
    assert (kind.ahead, kind.ties) == ({"gcc": 0, "clang": 1}, 1)
    assert kind.compilers["gcc"].model_dump() == {"samples": 9, "lowest": 0.1, "median": 2, "highest": 4}
    assert run_command("report", baselines).stdout.split("\n")[1].split() == (
        ["add", "2", "4x", "2x", "8x", "0.1x", "8x", "0", "1", "1"]
    )


def test_a_script_finds_a_build_in_the_csv_and_only_its_level_is_not_escaped(baselines):
    with Path(assay.report(baselines).files[1]).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    found = [(row["level"], row["speedup"]) for row in rows if row["build"] == "gcc -O2"]
    assert found == [("-O2", "4.0"), ("-O2", "1.0")]
    assert {name for row in rows for name, cell in row.items() if cell.startswith(tuple("=+-@"))} == {"level"}


@pytest.mark.parametrize(
    ("emptied", "words", "remedy"),
    [
        ("audit/summary.json", "judge problem.py right.py --suite audit", "Repeat the `assay audit` command"),
        ("audit/suite.json", "judge problem.py right.py --suite audit", "Repeat the `assay audit` command"),
        ("sealed/manifest.json", "seal check sealed", "`assay seal build`"),
        (
            "bisection/report.json",
            "bisect right.py --out bisection --accepted 'cat {}' --candidate 'wc {}'",
            "Remove the folder",
        ),
    ],
)
def test_the_emptied_files_of_other_commands_name_the_remedy_too(
    tmp_path, monkeypatch, emptied, words, remedy
):
    for source in (STORED, STORED.with_name("project")):
        shutil.copytree(source, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    Path("sealed/benchmark_kernel.so").touch()
    Path(emptied).write_text("")
    refused = run_command(*shlex.split(words))
    assert (refused.returncode, emptied in refused.stderr, remedy in refused.stderr) == (2, True, True), (
        refused
    )


def test_an_emptied_baseline_names_the_remedy(baselines):
    (baselines / "add-f32-7.json").write_text("")
    with pytest.raises(
        assay.UsageError, match=r"add-f32-7.json is empty. Remove that file, and `assay basel"
    ):
        assay.report(baselines)
