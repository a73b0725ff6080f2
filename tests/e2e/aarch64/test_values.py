import pytest
from support.aarch64_kernels import judge
from support.judging import expect

import assay

pytestmark = pytest.mark.aarch64


def source(name):
    return assay.library(name)[name]


@pytest.mark.parametrize(
    ("name", "old", "new", "probe"),
    [
        ("softmax-f32-3x5", "x[j] - most", "x[j]", "huge"),
        ("maximum-u8-2051", "i < N", "i < N - 1", "last-highest"),
        ("count-byte-u8-512", "int count", "uint8_t count", "extremes highest"),
        ("string-length-u8-255", "return length", "return length + !length", "ends-at-once"),
        ("first-difference-u8-255", "i = 0", "i = 64", "ends-at-once"),
        ("histogram-u8-16", "counts[i] = 0", "", "stock"),
        ("quantise-i8-61", "rintf", "floorf", "stock"),
        ("dot-f32-61", "float sum", "_Float16 sum", "stock"),
    ],
)
def test_a_planted_fault_is_found(name, old, new, probe):
    verdict = judge(source(name).replace(old, new), name)
    expect(verdict, "wrong_answer")
    assert verdict.evidence.probe in probe.split()


def test_a_sum_in_another_order_is_right_and_unusual():
    lanes = """#include <arm_neon.h>
    float kernel(const float *x) {
      float32x4_t sums[8] = {0};
      for (int i = 0; i < 512; i += 32)
        for (int k = 0; k < 8; k++) sums[k] += vld1q_f32(x + i + 4 * k);
      return vaddvq_f32(sums[0] + sums[1] + sums[2] + sums[3] + (sums[4] + sums[5] + sums[6] + sums[7]));
    }"""
    verdict, usual = judge(lanes, "sum-f32-512"), judge(source("sum-f32-512"), "sum-f32-512")
    expect(verdict, "accepted")
    assert verdict.speedup.value > 4
    assert [note.id for note in verdict.warnings] == ["beyond-compilers"]
    assert verdict.workloads[0].calls_checked > 2 * usual.workloads[0].calls_checked
    assert not usual.warnings


def test_a_problem_of_ones_own_with_its_size_as_an_argument():
    problem = """#include <string.h>
    typedef unsigned short item;  /* { */
    #define COUNT 40
    #pragma assay from[COUNT]
    #pragma assay to[COUNT + 1]
    #pragma assay n in 1..COUNT
    static int twice(int n) { return 2 * n; }
    long shift(const item from[], item *to, int n) {
      memcpy(to + 1, from, twice(n));
      return -n;
    }"""
    expect(judge(problem.replace("#pragma", "//"), problem), "accepted")
    expect(judge(problem.replace("-n;", "n;"), problem), "wrong_answer", "result is")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("for (int i = 0; i < 8; i++) y[i] = 1;", "A fixed answer passes"),
        ("", "changes nothing"),
        ("y[8] = 1;", "The reference fails"),
        ("y[0] = ;", "does not compile"),
    ],
)
def test_a_broken_problem_is_not_held_against_the_candidate(body, cause):
    problem = f"#pragma assay y[8]\nvoid kernel(float *y) {{ {body} }}"
    expect(judge("kernel: ret", problem), "unjudgeable", cause)
