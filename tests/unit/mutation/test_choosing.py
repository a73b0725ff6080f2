import itertools

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.checks import checker, probes
from assay.checks.probes import DEFAULT_INPUTS, FURTHER_PROBES
from assay.checks.tolerance import Tolerances
from assay.mutation.cases import RESERVED_NAMES, STRICT_PROBES, search_cases
from assay.mutation.strengthening import smallest_cover
from assay.mutation.summary import Score

CASES = list("abcdefg")


@settings(max_examples=200, derandomize=True)
@given(st.lists(st.sets(st.sampled_from([*CASES, "barred"]), max_size=4), max_size=10))
def test_the_chosen_cases_keep_every_kill_and_no_fewer_would(kills):
    def keeps_all(cases):
        return all(each & set(cases) for each in kills if each - {"barred"})

    chosen = smallest_cover(kills, CASES)
    assert keeps_all(chosen)
    assert not chosen or not any(map(keeps_all, itertools.combinations(CASES, len(chosen) - 1)))


def test_the_strict_column_has_the_probes_of_a_verdict_and_the_search_has_the_rest():
    assert list(STRICT_PROBES) == [probe.id for probe in probes.STRICT_PROBES]
    assert {case.probe for case in search_cases().values()} >= {probe.id for probe in FURTHER_PROBES}


def test_no_case_of_the_search_takes_the_place_of_a_suites():
    assert not search_cases().keys() & set(RESERVED_NAMES)


def test_only_a_full_score_reads_as_100_percent():
    assert [Score(killed=killed, total=9999).share for killed in (9998, 9999)] == ["99.9%", "100.0%"]


class Steps:
    """A reference whose result jumps, so that late perturbations allow what early ones do not."""

    def __init__(self):
        self.x = torch.randn(16, 500, generator=torch.Generator().manual_seed(0))

    def run(self, x):
        return {"y": (x * 4000).floor() / 40}

    def in_float64(self):
        return self.run(self.x.double())

    def perturbed(self, amount, attempt):
        return self.run(
            self.x * (1 - amount * torch.rand(16, 500, generator=torch.Generator().manual_seed(attempt)))
        )


@settings(max_examples=150, derandomize=True, deadline=None)
@given(*[st.tuples(st.sampled_from([1, 3, 100, 400, 8000]), st.floats(-3, 1))] * 2)
def test_what_one_mismatch_rules_out_is_a_mismatch(first, second):
    reference = Steps()
    expected = reference.run(reference.x)

    def damaged(count, exponent):
        result = expected["y"].clone()
        result.view(-1)[:: 8000 // count] += 10**exponent
        return {"y": result}

    def check(actual):
        return checker.check(expected, actual, DEFAULT_INPUTS, Tolerances([torch.float32]), reference)

    allowance = getattr(check(damaged(*first)), "allowance", None) or check(damaged(1, 3)).allowance
    assert allowance.certain_mismatches(expected, damaged(8000, 3))
    assert (
        not allowance.certain_mismatches(expected, damaged(*second)) or check(damaged(*second)).output == "y"
    )
