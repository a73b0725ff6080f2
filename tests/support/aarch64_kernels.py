"""Kernels for the library's axpy-f32-1000 and its kin, and a way to judge text."""

import assay

AXPY = "axpy-f32-1000"
SCALAR_LOOP = """
1:  ldr s1, [x0], #4
    ldr s2, [x1]
    fmadd s2, s0, s1, s2
    str s2, [x1], #4
    subs x2, x2, #1
    b.ne 1b
"""
NEON_LOOP = """
1:  ldr q1, [x0], #16
    ldr q2, [x1]
    fmla v2.4s, v1.4s, v0.s[0]
    str q2, [x1], #16
    subs x2, x2, #1
    b.ne 1b
"""


def function(body):
    return f".text\n.globl kernel\nkernel:\n{body}\n    ret\n"


def scalar(before="", after="", count=1000):
    return function(f"{before}\n    mov x2, #{count}{SCALAR_LOOP}{after}")


def neon(rounds=250):
    return function(f"    mov x2, #{rounds}{NEON_LOOP}")


_JUDGE = assay.Judge(target="aarch64")


def judge(candidate, problem=AXPY, seed="test", **options):
    return _JUDGE.batch([(problem, candidate)], seed=seed, **options)[0]
