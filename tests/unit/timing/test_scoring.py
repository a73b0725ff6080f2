import math
import random
from dataclasses import replace

import pytest

from assay.timing.estimates import log_ratio, trimmed_mean
from assay.timing.scoring import Samples, by_call_time, by_device_time, geometric_mean, overhead
from assay.timing.stopping import StoppingRule
from assay.timing.time_slices import SMALLEST_KERNEL_NS, GapSample, SwitchCosts
from assay.verdict import Speedup

US = 1000.0


def steady(device_us, call_us, *, gated=False, elapsed_us=()):
    return Samples([device_us * US] * 10, [call_us * US] * 10, gated, [each * US for each in elapsed_us])


def speedup(candidate, baseline, overhead_us=50):
    return by_device_time(candidate, baseline, overhead_us * US, 0).speedup.value


@pytest.mark.parametrize("count", [3, 7, 30])
def test_the_interval_holds_the_true_ratio_95_times_in_100(count):
    rng, hits = random.Random(count), 0
    for _ in range(2000):
        drift = [rng.uniform(0.9, 1.1) for _ in range(count)]
        top, bottom = ([size * d * rng.gauss(1, 0.03) for d in drift] for size in (300, 100))
        estimate = log_ratio(top, bottom)
        hits += estimate.low <= math.log(3) <= estimate.high
    assert 0.93 <= hits / 2000 <= 0.98


def test_a_few_interruptions_do_not_move_the_mean():
    assert trimmed_mean([10] * 8 + [5000, 9000]).value == 10


def test_device_time_decides_when_host_time_is_alike():
    assert speedup(steady(50, 110), steady(100, 160)) == pytest.approx(2)


@pytest.mark.parametrize("gated", [False, True])
def test_a_rival_is_charged_for_its_host_time_as_a_candidate_is(gated):
    honest, on_the_host = steady(20, 110, gated=gated), steady(3, 2000)
    as_baseline = speedup(honest, replace(on_the_host, trusted=False))
    assert as_baseline == pytest.approx(1 / speedup(on_the_host, honest))
    assert speedup(honest, on_the_host) < 1 < as_baseline


def test_the_interval_of_a_short_kernel_allows_for_the_difference_between_processes():
    short, long = (
        by_device_time(steady(t, t + 60), steady(t, t + 60), 50 * US, 0).speedup for t in (10, 1000)
    )
    assert (short.low, short.high) == pytest.approx((1 / 1.2, 1.2))
    assert long.high == pytest.approx(1.002)


def test_a_baseline_that_was_watched_once_is_as_uncertain_as_one_of_its_calls():
    candidate = Samples([1e6] * 3, [1.1e6] * 3, gated=True)
    baseline = Samples([200e6], [490e6, 500e6, 510e6])
    score = by_device_time(candidate, baseline, 0)
    assert score.speedup.value == pytest.approx(200)
    assert score.relative_margin == pytest.approx(4.303 * 0.02)  # Student's t times their deviation


def test_two_kernels_below_the_clocks_resolution_score_alike():
    tiny, other = (Samples([each * US] * 3, [20 * US] * 3, gated=True) for each in (0.6, 1.8))
    assert by_device_time(tiny, other, 0).speedup.value == 1


def test_host_time_beyond_the_baselines_is_charged():
    assert speedup(steady(2, 1050), steady(100, 160)) < 0.11


def test_a_launch_bound_baseline_does_not_let_a_candidate_compute_on_the_host():
    assert speedup(steady(2, 2000), steady(500, 2000)) < 1.3
    assert speedup(steady(500, 2200), steady(500, 2000)) == pytest.approx(1)


def test_the_low_end_of_call_time_charges_the_whole_round():
    found = by_call_time(Samples(call=[300.0] * 5), Samples(call=[500.0] * 5), 100).speedup
    assert (found.value, found.low) == pytest.approx((2, 4 / 3))


def test_an_overhead_that_is_too_high_does_not_make_two_sides_equal():
    found = by_call_time(Samples(call=[80.0] * 5), Samples(call=[50.0] * 5), 100).speedup
    assert found.value == pytest.approx(10 / 40)


def test_a_busy_host_widens_the_interval_of_steady_samples():
    score = by_call_time(Samples(call=[100.0] * 12), Samples(call=[200.0] * 12), 0, slowdown=2.5)
    assert (score.speedup.low, score.speedup.high) == pytest.approx((0.8, 5))
    assert StoppingRule(1.0).decide(rounds=12, relative_margin=score.relative_margin, elapsed_s=9) == "budget"


def test_load_on_the_host_is_not_taken_for_overhead():
    assert overhead([100, 3000, 4000]) < 120
    assert overhead([100, 104, 108]) == 104


def test_a_gated_candidate_is_not_charged_for_its_launcher():
    assert speedup(steady(25, 400, gated=True), steady(250, 300, gated=True)) == pytest.approx(10)


@pytest.mark.parametrize("call_us", [150, 650, 2000])
def test_avoiding_the_gate_earns_no_more_than_the_speedup_end_to_end(call_us):
    assert speedup(steady(2, call_us), steady(90, 650, gated=True)) == pytest.approx(600 / (call_us - 50))


def test_copies_that_the_watcher_misses_are_charged():
    baseline = steady(100, 160, gated=True, elapsed_us=[101, 103, 900])
    assert speedup(steady(10, 160, gated=True, elapsed_us=[99, 100, 101]), baseline) == pytest.approx(1)
    assert speedup(steady(10, 160, gated=True, elapsed_us=[12, 13, 400]), baseline) == pytest.approx(10)


@pytest.mark.parametrize(
    ("series_us", "value", "is_used"),
    [((72, 72), 1, True), ((50, 72), 1.1, False), ((24, 24), 1.1, False)],
    ids=["alike", "batched", "with warm weights"],
)
def test_a_series_narrows_the_interval_only_where_single_calls_bear_it_out(series_us, value, is_used):
    sides = [steady(each, 60, gated=True) for each in (10, 11)]
    for side, each in zip(sides, series_us, strict=True):
        side.series = [each * US] * 5
    found = by_device_time(*sides, 50 * US, calls_per_series=8).speedup
    assert (found.value, found.high / found.value < 1.05) == (pytest.approx(value), is_used)


@pytest.mark.parametrize(
    ("single_us", "series_us", "output_mib", "value"),
    [
        ((23.3, 115), (19.1, 115.5), 32, 115.5 / 19.1),
        ((115, 23.3), (115.5, 19.1), 32, 19.1 / 115.5),
        ((23.3, 115), (19.1, 115.5), 0, 115 / 23.3),
        ((23.3, 115), (13, 115.5), 32, 115 / 23.3),
        ((20, 20), (12, 16), 32, 1),
    ],
    ids=["faster", "slower", "with small outputs", "far quicker in a series", "the same work, batched"],
)
def test_large_outputs_may_lengthen_single_calls_on_both_sides(single_us, series_us, output_mib, value):
    sides = [steady(each, 60, gated=True) for each in single_us]
    for side, each in zip(sides, series_us, strict=True):
        side.series = [8 * each * US] * 5
    found = by_device_time(*sides, 0, calls_per_series=8, output_bytes=output_mib << 20)
    assert found.speedup.value == pytest.approx(value)


def test_a_side_that_alone_holds_a_rounds_overhead_keeps_a_fifth_of_its_quickest_call():
    samples = Samples(call=[100 * US, 150 * US])
    assert samples.calls_less(30 * US) == [70 * US, 120 * US]
    assert samples.calls_less(900 * US) == [20 * US, 70 * US]


def short_kernels(single_us, series_us):
    sides = [steady(each, 60, gated=True) for each in single_us]
    for side in sides:
        side.series = [series_us * US] * 5
    return by_device_time(*sides, 50 * US, calls_per_series=8).speedup


def test_a_quick_context_switch_does_not_outweigh_the_series():
    found = short_kernels((7.5, 9.2), 72)
    assert (found.value, found.high < 1.05) == (pytest.approx(1), True)


def test_a_slow_context_switch_does_not_outweigh_the_series():
    found = short_kernels((9.2, 7.3), 73)
    assert (found.value, found.high < 1.05) == (pytest.approx(1), True)


def test_a_series_that_is_too_good_to_count_still_widens_the_interval():
    found = short_kernels((11, 8), 72)
    assert (found.value, found.high > 1) == (pytest.approx(8 / 11), True)


@pytest.mark.parametrize(
    ("launch_us", "series_us", "elapsed_us", "call_us"),
    [(90, [], [], 90), (5, [], [], 20), (5, [64] * 3, [], 16), (18, [64] * 3, [], 18), (5, [], [70] * 3, 70)],
    ids=["the host", "the device", "the device in series", "the host in series", "a copy engine"],
)
def test_behind_the_gate_the_slowest_part_sets_the_call_time(launch_us, series_us, elapsed_us, call_us):
    samples = Samples([20 * US] * 3, elapsed=[US * each for each in elapsed_us])
    samples.series = [US * each for each in series_us]
    assert samples.back_to_back([900 * US, *[launch_us * US] * 3], 4) == [call_us * US] * 3


def test_a_copy_takes_no_less_than_the_bandwidth_allows():
    sides = steady(1, 60, gated=True), steady(100, 160, gated=True)
    assert by_device_time(*sides, 50 * US, least_ns=95 * US).speedup.value == pytest.approx(100 / 95)


def test_the_measured_cost_of_each_context_switch_is_subtracted():
    costs = SwitchCosts([300 * US + SMALLEST_KERNEL_NS] * 3, later_ns=290 * US, preemption_ns=80 * US)
    samples = [
        GapSample(350_000, 1),
        GapSample(640_000, 2),
        GapSample(3_670_000, 2, preempted=1),
        GapSample(0, 0),
    ]
    assert costs.device_ns(samples) == pytest.approx([50 * US, 50 * US, 3000 * US, SMALLEST_KERNEL_NS])


@pytest.mark.parametrize(
    ("rounds", "margin", "elapsed_s", "decision"),
    [
        (5, 0.001, 0.1, None),
        (5, 0.001, 0.9, None),
        (6, 0.001, 0.1, None),
        (6, 0.001, 0.3, "converged"),
        (6, 0.03, 0.3, None),
        (12, 0.01, 0.1, "converged"),
        (50, 0.03, 0.9, None),
        (50, 0.03, 1, "budget"),
        (50, 0.5, 2, None),
        (50, 0.5, 3, "budget"),
    ],
)
def test_timing_stops_when_the_interval_is_narrow_or_the_budget_spent(rounds, margin, elapsed_s, decision):
    assert StoppingRule(1.0).decide(rounds=rounds, relative_margin=margin, elapsed_s=elapsed_s) == decision


def test_a_kernel_that_is_far_slower_needs_few_long_rounds():
    def decide(speedup, elapsed_s):
        return StoppingRule(5).decide(rounds=3, relative_margin=0.04, elapsed_s=elapsed_s, speedup=speedup)

    assert [decide(0.1, 1.0), decide(0.9, 1.0), decide(0.1, 0.01)] == ["converged", None, None]


def test_workloads_are_averaged_geometrically():
    found = geometric_mean([Speedup(value=v, low=v / 2, high=v * 2, clock="call") for v in (1, 4)])
    assert (found.value, found.low, found.high) == pytest.approx((2, 1, 4))


def test_independent_noise_partly_cancels_over_workloads():
    each = Speedup(value=1, low=math.exp(-0.1), high=math.exp(0.1), clock="device")
    assert math.log(geometric_mean([each] * 16, [0.1] * 16).high) == pytest.approx(0.025)
    assert math.log(geometric_mean([each] * 16, [0.06] * 16).high) == pytest.approx(math.hypot(0.08, 0.015))


def test_each_of_many_workloads_gets_a_useful_budget():
    assert [StoppingRule.for_one_of(count, 1.0).budget_s for count in (1, 2, 16)] == [1, 0.5, 0.25]


def test_a_launcher_is_timed_in_more_rounds_while_the_budget_lasts():
    def decide(rounds, elapsed_s):
        rule = StoppingRule(1.0)
        return rule.decide(rounds=rounds, relative_margin=0.01, elapsed_s=elapsed_s, times_the_host=True)

    assert [decide(6, 0.3), decide(12, 0.6), decide(6, 1.2)] == [None, "converged", "converged"]


def test_each_of_many_workloads_needs_fewer_rounds():
    def decide(workloads):
        return StoppingRule.for_one_of(workloads, 1.0).decide(rounds=6, relative_margin=0.025, elapsed_s=0.1)

    assert [decide(5), decide(6)] == [None, "converged"]


def test_a_long_and_steady_kernel_needs_four_rounds():
    def decide(rounds=4, margin=0.005, lasting=0.001, elapsed_s=0.3):
        rule = StoppingRule(1.0)
        return rule.decide(rounds=rounds, relative_margin=margin, lasting_margin=lasting, elapsed_s=elapsed_s)

    assert decide() == "converged"
    assert {decide(rounds=3), decide(margin=0.01), decide(lasting=0.2), decide(elapsed_s=0.1)} == {None}


def test_a_series_allows_for_what_its_calls_do_not_share():
    assert 1.038 < short_kernels((9.2, 9.2), 8 * 9.2).high < 1.045
