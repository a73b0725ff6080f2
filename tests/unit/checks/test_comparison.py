import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from assay.checks import comparison, floats, scales
from assay.checks.checker import check
from assay.checks.chunks import chunks
from assay.checks.compared import Decision, Mismatch, OutputTraits, UsualErrors
from assay.checks.comparison import certainly_close, compare
from assay.checks.evidence import briefly, explain
from assay.checks.narrow_types import RoundedValues, rounded
from assay.checks.probes import DEFAULT_INPUTS
from assay.checks.reruns import Reruns
from assay.checks.tolerance import Tolerances

quick = settings(derandomize=True, deadline=None, max_examples=150)
shapes = st.lists(st.integers(0, 12), max_size=4)
RULE = Tolerances([torch.float32])
FLOAT32 = RULE.of(torch.float32, DEFAULT_INPUTS)


@quick
@given(shapes, st.integers(1, 500))
def test_chunks_cover_every_element_once_and_in_order(shape, limit):
    tensor = torch.arange(math.prod(shape)).view(shape)
    position = 0
    for chunk in chunks(shape, limit):
        rows = chunk.rows(tensor)
        assert rows.numel() <= limit
        assert rows.flatten().tolist() == list(range(chunk.start, chunk.start + rows.numel()))
        assert chunk.start == position
        position += rows.numel()
    assert position == tensor.numel()


@quick
@given(shapes, st.integers(-44, 38), st.floats(-6, -3), st.integers(0, 99))
def test_the_quick_test_never_passes_what_the_rule_refuses(shape, exponent, error, seed):
    generator = torch.Generator().manual_seed(seed)
    truth = (torch.randn(shape, generator=generator, dtype=torch.float64) * 10.0**exponent).float()
    actual = truth + truth.flip(tuple(range(len(shape)))) * 10**error
    assert not certainly_close(truth, actual, FLOAT32) or not compare(truth, actual, FLOAT32).mismatched


@quick
@given(st.integers(1, 11), st.none() | st.integers(0, 10))
def test_the_pass_or_fail_comparison_finds_a_mismatch_in_any_chunk(rows, faulty):
    truth = torch.ones(rows, 64)
    actual = truth + 1e-5 + (torch.arange(rows)[:, None] == (-1 if faulty is None else faulty))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(comparison, "_FLOAT64_CHUNK_ELEMENTS", 64)
        parts = comparison.measure(truth, actual, FLOAT32)
        assert comparison.passes(parts) == (faulty is None or faulty >= rows)


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_the_rule_follows_the_scale_of_each_row(scale):
    truth = torch.linspace(-1, 1, 128).repeat(2, 1) * torch.tensor([[scale], [scale * 1e6]])
    assert not compare(truth, truth + truth.abs().mean(1, True) * 5e-5, FLOAT32).mismatched
    small_row_lost = truth * torch.tensor([[0], [1]])
    assert compare(truth, small_row_lost, FLOAT32).mismatched == 128
    assert not certainly_close(truth, small_row_lost, FLOAT32)


def test_infinity_and_nan_must_match_and_excuse_nothing_else():
    truth = torch.tensor([math.inf, -math.inf, math.nan, 1.0])
    assert not compare(truth, truth.clone(), FLOAT32).mismatched
    assert compare(truth, torch.tensor([-math.inf, math.nan, 0.0, 2.0]), FLOAT32).mismatched == 4


@pytest.mark.parametrize("dtype", [torch.float8_e5m2, torch.bfloat16, torch.float64, torch.complex64])
def test_the_largest_magnitude_shows_zeros_and_values_that_are_not_finite(dtype):
    def tensors(value):
        return [torch.zeros(3, dtype=torch.bool), torch.empty(0), torch.tensor([0, value, 0]).to(dtype)]

    largest = [comparison.largest_magnitude(tensors(each)) for each in (0.0, -4.0, -math.inf, math.nan)]
    assert largest[:3] == [0, 4, math.inf]
    assert math.isnan(largest[3])
    assert [comparison.count_non_finite(tensors(each)) for each in (-4.0, math.inf, math.nan)] == [0, 1, 1]


def test_large_integers_are_compared_exactly():
    truth = torch.tensor([2**60])
    assert compare(truth, truth + 1, RULE.of(torch.int64, DEFAULT_INPUTS)).mismatched == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2])
def test_a_narrow_type_may_round_the_other_way_but_not_lose_the_value(dtype):
    exact = torch.randn(8, 128, generator=torch.Generator().manual_seed(0))
    reference, other_way = exact.to(dtype), (exact * (1 + torch.finfo(dtype).eps / 2)).to(dtype)

    def verdict(actual):
        return check({"y": reference}, {"y": actual}, DEFAULT_INPUTS, Tolerances([dtype]), None)

    assert verdict(other_way) is Decision.RIGHT
    assert isinstance(verdict((exact / 2).to(dtype)), Mismatch)


def test_zeros_do_not_pass_for_values_below_the_smallest_normal_half():
    truth = torch.full((4, 64), 3e-5, dtype=torch.float16)
    assert compare(
        truth, torch.zeros_like(truth), Tolerances([torch.float16]).of(torch.float16, DEFAULT_INPUTS)
    ).mismatched


@pytest.mark.parametrize(
    ("where", "phrase"),
    [
        ((..., -1), "all in the last column"),
        ((..., slice(-3, None)), "all in the last 3 columns"),
        ((slice(None), 5), "all in row 5"),
        ((-1, -1, slice(-7, None)), "the last 7 elements"),
        ((1, 2, 3), "the only element"),
    ],
)
def test_the_pattern_of_the_errors_is_named(where, phrase):
    truth, actual = torch.ones(4, 20, 70), torch.ones(4, 20, 70)
    actual[where] = 5
    evidence = explain(compare(truth, actual, FLOAT32), truth.shape, output="y", probe=DEFAULT_INPUTS, call=1)
    assert phrase in evidence.pattern
    assert (actual[evidence.index], evidence.kind) == (5, "wrong")


class NoisyReruns(Reruns):
    def __init__(self, truth, noise):
        self.truth, self.noise = truth, noise

    def in_float64(self):
        return {"y": self.truth.double()}

    def perturbed(self, amount, attempt):
        return {"y": self.truth + self.noise}

    def on_other_sample(self, attempt):
        return None


@pytest.mark.parametrize(
    ("wrong_rows", "noise", "is_sampled"),
    [(slice(200, None), 0.0, True), (slice(7, 8), 0.0, False), (slice(None), 0.5, None)],
    ids=["many rows", "one row", "within the reference's own error"],
)
def test_a_large_output_that_is_far_off_is_refused_on_a_sample(monkeypatch, wrong_rows, noise, is_sampled):
    monkeypatch.setattr(floats, "_SAMPLED_ELEMENTS", 2048)
    truth = 1 + torch.rand(400, 64, generator=torch.Generator().manual_seed(0))
    actual = truth.clone()
    actual[wrong_rows] += 1
    found = check({"y": truth}, {"y": actual}, DEFAULT_INPUTS, RULE, NoisyReruns(truth, noise))
    if is_sampled is None:
        assert not isinstance(found, Mismatch)
        return
    assert (found.allowance is None) == is_sampled
    assert found.comparison.mismatched == truth[wrong_rows].numel()
    assert (
        actual.flatten()[found.comparison.worst_position]
        == found.comparison.actual
        != found.comparison.expected
    )


@quick
@given(st.integers(1, 9), st.floats(0, 1), st.integers(0, 99))
def test_a_summary_counts_every_mismatch_after_it_has_stopped_locating_them(rows, share, seed):
    generator = torch.Generator().manual_seed(seed)
    truth, draws = torch.ones(rows, 64), torch.rand(rows, 64, generator=generator)
    actual = truth.where(draws >= share, (draws * 1000).floor().where(draws > share / 2, 0) * 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(comparison, "_FLOAT64_CHUNK_ELEMENTS", 64)
        patch.setattr(comparison, "_MOST_POSITIONS", 70)
        found = compare(truth, actual, FLOAT32)
    errors = (actual - 1).abs().flatten()
    assert (found.mismatched, found.zeros) == (errors.count_nonzero(), (actual == 0).sum())
    if found.mismatched:
        assert (found.worst_position, found.largest_error) == (errors.argmax(), errors.max())
        located = torch.cat(found.positions)
        assert min(found.mismatched, 70) <= len(located) < 70 + 64
        assert torch.equal(located, errors.nonzero()[: len(located), 0])


@pytest.mark.parametrize(("error", "is_right"), [(0, True), (0.002, True), (0.008, False)])
def test_a_coarse_reference_is_run_in_float64_only_once_for_a_right_kernel(error, is_right):
    usual, generator, reruns = UsualErrors(), torch.Generator().manual_seed(0), []

    class Counted(NoisyReruns):
        def in_float64(self):
            reruns.append(1)
            return super().in_float64()

    def checked(scale, error):
        truth, noise = scale * torch.randn(2, 500, 128, generator=generator)
        reference, actual = {"y": truth + 3e-4 * noise}, {"y": truth + scale * error}
        return check(reference, actual, DEFAULT_INPUTS, RULE, Counted(truth, 0), usual=usual)

    assert checked(1, 0) is Decision.RIGHT
    assert (checked(0.1, error) is Decision.RIGHT) == is_right
    assert len(reruns) == (1 if is_right else 2)


@pytest.mark.parametrize(
    ("error", "is_right", "runs"),
    [(0, True, ["float32"]), (2e-3, True, ["float32", "float64"]), (0.5, False, ["float64"])],
)
def test_beside_tf32_an_exact_kernel_needs_no_run_in_float64(error, is_right, runs):
    made, (truth, noise) = [], torch.randn(2, 500, 128, generator=torch.Generator().manual_seed(0))

    class Counted(NoisyReruns):
        def in_float64(self):
            made.append("float64")
            return super().in_float64()

        def perturbed(self, amount, attempt):
            made.extend([] if amount else ["float32"])
            return super().perturbed(amount, attempt)

    reference, actual = {"y": truth + 3e-4 * noise}, {"y": truth + error}
    found = check(reference, actual, DEFAULT_INPUTS, RULE, Counted(truth, 0), OutputTraits(may_use_tf32=True))
    assert (found is Decision.RIGHT, made) == (is_right, runs)


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x.exp() ** 3,
        lambda x: x.index_fill(0, torch.tensor([12345]), 500),
        lambda x: x.index_fill(0, torch.tensor([12345]), -1e9),
        lambda x: torch.full_like(x, -1e9).index_fill(0, torch.tensor([12345]), 1),
        lambda x: torch.zeros_like(x).index_copy(0, torch.arange(9), torch.tensor([1.0] * 8 + [99])),
    ],
    ids=["normal", "a long tail", "an outlier", "one sentinel", "one value beside sentinels", "sparse"],
)
def test_a_sample_of_a_large_output_misses_no_gap_in_its_magnitudes(monkeypatch, change):
    output = change(torch.randn(100_000, generator=torch.Generator().manual_seed(0)))
    in_full = scales.small_elements(output, FLOAT32)
    monkeypatch.setattr(scales, "_LEAST_SAMPLED", 0)
    monkeypatch.setattr(scales, "_SAMPLE_ELEMENTS", 4096)
    sampled = scales.small_elements(output, FLOAT32)
    assert (sampled and sampled.mask.tolist()) == (in_full and in_full.mask.tolist())


def test_values_are_rounded_again_after_a_change_in_place():
    def chain(x):
        y = x * 1.1
        y.view(-1).add_(0.0003)
        return y, y - y.bfloat16().float(), (x * 1.1)[1:] * 1.3

    x = torch.rand(50, generator=torch.Generator().manual_seed(0)) + 1
    with RoundedValues("bf16"):
        changed, rest, product = chain(x)
    assert not torch.equal(changed, changed.bfloat16().float())
    assert rest.count_nonzero() <= 2  # a tensor's extremes may stay
    assert torch.equal(product, rounded(rounded(rounded(x, "bf16") * 1.1, "bf16")[1:] * 1.3, "bf16"))


def test_a_brief_reason_names_the_worst_element_whose_expected_value_is_finite():
    expected, actual = torch.tensor([[torch.inf, 1], [2, 3]]), torch.tensor([[0, 1.5], [9, 3]])
    assert briefly("y", expected, actual, 2, "ties") == (
        "Wrong on ties: y[1, 0] is 9, expected 2. Of 4 elements, 2 or more differ."
    )
    assert "y is nan, expected 1." in briefly("y", torch.tensor(1.0), torch.tensor(torch.nan), 1, "ties")
