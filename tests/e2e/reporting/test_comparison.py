import csv
import json
from pathlib import Path

import pytest
from support.judging import run_command
from support.reports import folder, result

import assay

CHANGES = [
    ("old/slower.py", "slower"),
    ("old/lost.py", "lost"),
    ("old/faster.py", "faster"),
    ("old/gained.py", "gained"),
    ("old/gone.py", "first_run_only"),
    ("/srv/new/new.py", "second_run_only"),
    ("old/same.py", "same"),
    ("old/unsolved.py", "unsolved"),
    ("old/unjudgeable.py", "unjudgeable"),
]


def compared(tmp_path, before, after, planned=None):
    first, second = folder(tmp_path / "first", before), folder(tmp_path / "second", after, planned)
    return assay.report(first, against=second).comparison


def pairs(comparison):
    return {
        (each.first and each.first.problem, each.second and each.second.problem)
        for each in comparison.changes
    }


def test_every_problems_change_is_in_the_json_and_the_csv(two_runs):
    found = json.loads(run_command("report", *two_runs, "--json").stdout)["comparison"]
    assert [
        ((each["first"] or each["second"])["problem"], each["change"]) for each in found["changes"]
    ] == CHANGES
    assert (found["problems"], found["both_accepted"], found["warnings"]) == (6, 3, [])
    with Path(found["file"]).open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["problem"], row["change"]) for row in rows] == CHANGES
    assert (float(rows[0]["ratio"]), rows[0]["second_problem"]) == (1 / 12, "/srv/new/slower.py")


def test_the_terminal_names_each_problem_that_changed(two_runs):
    shown = run_command("report", *two_runs).stdout
    for lines in (
        "Slower: 1\n  old/slower.py: 12x to 1x, 12 times slower\n",
        "Faster: 1\n  old/faster.py: 1x to 1.25x, 1.25 times faster\n",
        "Lost: 1\n  old/lost.py: 2x to timeout\n",
        "Gained: 1\n  old/gained.py: timeout to 2x\n",
        "Only in the first run: 1\n  old/gone.py: 1x\n",
        "Only in the second run: 1\n  /srv/new/new.py: 1x\n",
    ):
        assert lines in shown
    assert "same.py" not in shown


def test_the_largest_change_comes_first(tmp_path):
    before, after = (
        [result(*each) for each in zip("abc", own, strict=True)] for own in ([8.0] * 3, (4.0, 1.0, 2.0))
    )
    assert [each.problem for each in compared(tmp_path, before, after).changes] == ["b", "c", "a"]


def test_problems_match_by_content_and_not_by_name(tmp_path):
    def having(name, text, **others):
        return result(name, 1.0, hashes={"problem": text, "candidate": name, **others})

    before = [having("a.py", "1"), having("b.py", "2"), having("c", "3", **{"problem/workload.jsonl": "4"})]
    after = [
        having("renamed.py", "1"),
        having("b.py", "edited"),
        having("c", "3", **{"problem/workload.jsonl": "5"}),
    ]
    comparison = compared(tmp_path, before, after)
    assert pairs(comparison) == {
        ("a.py", "renamed.py"),
        ("b.py", None),
        (None, "b.py"),
        ("c", None),
        (None, "c"),
    }
    assert [note.message for note in comparison.warnings] == [
        "Not compared, since their content differs under one name: b.py, c."
    ]


def test_problems_of_equal_content_keep_their_own_partners(tmp_path):
    before, after = (
        [result(name, 1.0, hashes={"problem": "1"}) for name in own] for own in ("ab", ("x/b", "x/a"))
    )
    assert pairs(compared(tmp_path, before, after)) == {("a", "x/a"), ("b", "x/b")}


def test_a_problem_without_a_verdict_matches_by_the_end_of_its_path(tmp_path):
    before = [result(f"/srv/{name}/def.py", 1.0) for name in ("relu", "gelu")]
    comparison = compared(tmp_path, before, [], {"./relu/def.py": ["k.py"], "tanh/def.py": []})
    assert pairs(comparison) == {
        ("/srv/relu/def.py", "./relu/def.py"),
        ("/srv/gelu/def.py", None),
        (None, "tanh/def.py"),
    }
    [lost] = comparison.of_kind("lost")
    assert (lost.second.status, lost.second.candidate) == ("missing", "k.py")


def test_runs_under_other_conditions_get_a_warning(tmp_path):
    before = result("a", 1.0, machine={"device": "H100"}, options={"set": {}})
    after = result("a", 1.0, machine={"device": "B200"}, options={"set": {"rows": "4"}})
    assert [note.message for note in compared(tmp_path, [before], [after]).warnings] == [
        "The runs differ in their devices: H100 against B200.",
        "The runs differ in --set, on a.",
    ]


def test_each_size_of_a_sweep_is_compared_apart_in_any_order(tmp_path):
    def at(rows, speedup):
        return result("a", speedup, rows, extra={"set": {"rows": rows}}, options={"set": {"rows": str(rows)}})

    comparison = compared(tmp_path, [at(1, 1.0), at(2, 27.0), at(3, 1.0)], [at(2, 1.0), at(1, 1.0)])
    assert [(each.change, each.group["set"]["rows"]) for each in comparison.changes] == [
        ("slower", 2),
        ("first_run_only", 3),
        ("same", 1),
    ]
    assert comparison.warnings == ()
    assert (
        'a {"set": {"rows": 2}}: 27x to 1x'
        in run_command("report", tmp_path / "first", tmp_path / "second").stdout
    )


def test_later_samples_are_compared_by_a_key_and_otherwise_named(tmp_path):
    first, second = (
        folder(
            tmp_path / name,
            [result("a", 1.0, extra={"model": name}), result("a", speedup, 1, extra={"model": name})],
        )
        for name, speedup in (("old", 12.0), ("new", 1.0))
    )
    for by, changes, warnings in (
        ([], ["same"], ["later-samples"]),
        (["model"], ["same"], ["later-samples"]),
        (["candidate"], ["slower", "same"], []),
    ):
        comparison = assay.report(first, against=second, by=by).comparison
        assert [each.change for each in comparison.changes] == changes
        assert [note.id for note in comparison.warnings] == warnings


@pytest.mark.parametrize(
    ("options", "baseline", "warnings"),
    [
        ({"baseline": "./base.py", "sanitize": False}, "1", []),
        ({"baseline": "base.py"}, "2", ["other-baseline"]),
        (
            {"baseline": "base.py", "require_own_kernels": True, "rtol": 0.1},
            "1",
            ["other-rtol", "other-require-own-kernels"],
        ),
    ],
)
def test_a_baseline_counts_by_its_content_and_each_check_by_its_option(tmp_path, options, baseline, warnings):
    before = result("a", 1.0, options={"baseline": "base.py"}, hashes={"problem": "a", "baseline": "1"})
    after = result("a", 1.0, options=options, hashes={"problem": "a", "baseline": baseline})
    assert [note.id for note in compared(tmp_path, [before], [after]).warnings] == warnings


def test_under_another_root_an_edit_is_named_and_an_unjudged_problem_matches(tmp_path):
    before = [result(f"/home/x/{name}.py", 1.0) for name in ("edited", "unjudged")]
    after = [result("/home/y/edited.py", 1.0, hashes={"problem": "new"})]
    comparison = compared(tmp_path, before, after, {"/home/y/unjudged.py": ["k.py"]})
    assert ("/home/x/unjudged.py", "/home/y/unjudged.py") in pairs(comparison)
    assert [note.message.split()[-1] for note in comparison.warnings] == ["/home/x/edited.py."]


def test_common_problems_that_are_all_unjudgeable_are_not_called_absent(tmp_path):
    runs = [folder(tmp_path / name, [result("a", each)]) for name, each in (("x", 1.0), ("y", "unjudgeable"))]
    shown = run_command("report", *runs).stdout
    assert "in common is unjudgeable" in shown and "  a, a-0.py" in shown


def test_comparisons_with_two_runs_of_one_name_are_both_kept(first, tmp_path):
    for name in ("m1", "m2"):
        (tmp_path / name).mkdir()
        found = assay.report(first, against=folder(tmp_path / name / "out", [result("a", 1.0)]))
        assert found.files[0] == str(first / f"against-{name}-out/report.html")


@pytest.mark.parametrize(
    ("out", "written"),
    [
        (None, "first/against-second"),
        ("first", "first/against-second"),
        ("second", "second/against-first"),
        ("x", "x"),
    ],
)
def test_a_comparison_leaves_each_runs_own_report(first, second, tmp_path, out, written):
    own = {name: Path(name).read_bytes() for run in (first, second) for name in assay.report(run).files}
    found = assay.report(first, against=second, out=out and tmp_path / out)
    assert found.files[0] == str(tmp_path / written / "report.html")
    assert {name: Path(name).read_bytes() for name in own} == own
