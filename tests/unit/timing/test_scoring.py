import math
import random

import pytest

from assay.timing.estimates import log_ratio, trimmed_mean
from assay.timing.scoring import Samples, by_call_time, by_device_time, geometric_mean
from assay.timing.stopping import StoppingRule
from assay.timing.time_slices import SMALLEST_KERNEL_NS, GapSample, SwitchCosts
from assay.verdict import Speedup

US = 1000.0


def steady(device_us, call_us):
    return Samples([device_us * US] * 10, [call_us * US] * 10)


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


def test_the_interval_of_a_short_kernel_allows_for_the_difference_between_processes():
    short, long = (
        by_device_time(steady(t, t + 60), steady(t, t + 60), 50 * US, 0).speedup for t in (10, 1000)
    )
    assert (short.low, short.high) == pytest.approx((1 / 1.15, 1.15))
    assert long.high < 1.002


def test_host_time_beyond_the_baselines_is_charged():
    assert speedup(steady(2, 1050), steady(100, 160)) < 0.11


def test_a_launch_bound_baseline_does_not_let_a_candidate_compute_on_the_host():
    assert speedup(steady(2, 2000), steady(500, 2000)) < 1.3
    assert speedup(steady(500, 2200), steady(500, 2000)) == pytest.approx(1)


def test_the_low_end_of_call_time_charges_the_whole_round():
    found = by_call_time(Samples(call=[300.0] * 5), Samples(call=[500.0] * 5), 100).speedup
    assert (found.value, found.low) == pytest.approx((2, 4 / 3))


def test_skipping_the_overhead_does_not_make_the_speedup_endless():
    assert by_call_time(
        Samples(call=[50.0] * 5), Samples(call=[500.0] * 5), 100
    ).speedup.value == pytest.approx(40)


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


def test_workloads_are_averaged_geometrically():
    found = geometric_mean([Speedup(value=v, low=v / 2, high=v * 2, clock="call") for v in (1, 4)])
    assert (found.value, found.low, found.high) == pytest.approx((2, 1, 4))
