import pytest
from support.corpus import CORPUS, LANGUAGES, Outcome, find_cases, outcome_of
from support.judging import Bench

SEED = "1"


def parameter(case):
    marks = [] if "cpu" in LANGUAGES[case.language] else [pytest.mark.gpu]
    return pytest.param(case, id=case.name, marks=marks)


@pytest.mark.parametrize("case", [parameter(case) for case in find_cases(CORPUS)])
def test_the_verdict_agrees_with_the_label(case):
    bench = Bench(case.path.parent, LANGUAGES[case.language][0])
    verdict = bench.judge_files(case.problem, case.path, seed=SEED, **case.options)
    assert outcome_of(case.label, verdict) is Outcome.AGREES, f"{verdict.reason}\n{verdict.detail}"
    # A wrong kernel that fails to compile, crashes or hangs was not refused for the fault that it shows.
    assert verdict.status in ("accepted", "wrong_answer", "memory_fault"), verdict.reason
