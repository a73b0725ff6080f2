"""Folders for `assay report` to read, made without judging."""

import pytest

from assay.baselines.folder import write_baseline
from assay.batch.results import PlannedProblem, Result, RunManifest
from assay.compiler_baseline import COMPILERS, LEVELS, Baseline, CompilerBuild
from assay.verdict import Evidence, Speedup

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
        "hashes": {"problem": f"text of {problem.rpartition('/')[2]}"},
        **fields,
    }
    return Result(problem=problem, status="accepted" if "speedup" in fields else outcome, **fields)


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


@pytest.fixture
def two_runs(tmp_path):
    """One problem for each kind of change. The second run spells every path in another way."""
    before = {"slower": 12.0, "faster": 1.0, "same": 1.0, "lost": 2.0, "gained": "timeout", "gone": 1.0}
    after = {"slower": 1.0, "faster": 1.25, "same": 1.2, "lost": "timeout", "gained": 2.0, "new": 1.0}
    both = {"unsolved": "compile_error", "unjudgeable": "unjudgeable"}
    return [
        folder(tmp_path / name, [result(f"{place}/{key}.py", value) for key, value in (own | both).items()])
        for name, place, own in (("before", "old", before), ("after", "/srv/new", after))
    ]


@pytest.fixture
def baselines(tmp_path):
    """The first variant is a tie. The second has a build at 0.1x, and the first's samples too."""

    def builds(variant, *cycles):
        return [
            CompilerBuild(
                variant=variant, compiler=name, level=level, cycles=n, instructions=1, sampled=False
            )
            for name, own in zip(COMPILERS, cycles, strict=True)
            for level, n in zip(LEVELS, own, strict=True)
        ]

    tie = builds("add-f32-7", (40, 20, 10, 10), (80, 20, 16, 10))
    slow = builds("add-f32-16", (40, 400, 40, 20), (80, 10, 10, 10))
    for each in (tie, slow + tie):
        write_baseline(tmp_path, Baseline.of(each, cpu="=1+1", tools={"gcc": HOSTILE}))
    return tmp_path
