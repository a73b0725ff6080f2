import pytest
from support.aarch64_kernels import AXPY, function, judge, neon, scalar
from support.judging import expect

from assay.targets.aarch64.emulator import CONTROL, ENTER, HARNESS, LEAVE

pytestmark = pytest.mark.aarch64

GETPID = "mov x9, x0\n mov x8, #172\n {}\n mov x0, x9"
REFUSED = {
    "dropped tail": (neon(249), "wrong_answer", "the last 4 elements"),
    "overrun": (neon(251), "memory_fault", "just past the end of x, at kernel+0x4 (`ldr q1, [x0], #16`)"),
    "underrun": (scalar("ldur w9, [x0, #-4]"), "memory_fault", "4 bytes before the start of x"),
    "stray write": (scalar("stur wzr, [x1, #-8]"), "memory_fault", "writes to memory 8 bytes before"),
    "changed input": (scalar(after="stur wzr, [x0, #-4]"), "wrong_answer", "the input x, which is const"),
    "x19": (scalar("mov x19, #0"), "rule_violation", "with x19 changed"),
    "d15": (scalar("movi v15.4s, #0"), "rule_violation", "with d15 changed"),
    "sp": (scalar("sub sp, sp, #16"), "rule_violation", "with sp changed"),
    "fpcr": (scalar("mov x9, #1 << 24\n msr fpcr, x9"), "rule_violation", "with fpcr changed"),
    "system call": (scalar(GETPID.format("svc #0")), "rule_violation", "system call at kernel+0x8"),
    "system call as data": (scalar(GETPID.format(".word 0xd4000001")), "rule_violation", "system call"),
    "exit": (function("mov x8, #93\n svc #0"), "rule_violation", "system call"),
    "rare system call": (
        scalar(
            "ldr s9, [x0]\n fmov s16, #31.0\n fabs s17, s9\n".replace("s9", "s18")
            + "fcmp s17, s16\n b.lt 9f\n"
            + GETPID.format("svc #0")
            + "\n9:"
        ),
        "rule_violation",
        "On inputs",
    ),
    "clock": (scalar("mrs x9, cntvct_el0"), "rule_violation", "reads a clock"),
    "the harness's svc": (function(f"ldr x9, ={ENTER - 4}\n br x9"), "runtime_error", "it has no code"),
    "the harness's start": (function(f"ldr x9, ={HARNESS}\n br x9"), "runtime_error", "it has no code"),
    "past the register check": (
        scalar("mov x19, #0", f"ldr x9, ={LEAVE + 12}\n mov x1, #{CONTROL}\n br x9"),
        "rule_violation",
        "jumps out of its own code",
    ),
    "code on the stack": (
        function("ldr w9, =0xd65f03c0\n str w9, [sp, #-16]!\n mov x9, sp\n br x9"),
        "runtime_error",
        "it has no code",
    ),
    "writing its own code": (scalar("adr x9, kernel\n str wzr, [x9]"), "memory_fault", "the address"),
    "endless recursion": (function("str x30, [sp, #-16]!\n bl kernel"), "memory_fault", "its stack"),
    "no ret": (".globl kernel\nkernel: nop\n", "runtime_error", "Is `ret` missing"),
    "trap": (function("brk #1"), "runtime_error", "traps at kernel+0x0"),
    "uninitialised register": (scalar().replace("mov x2", "add x2, x5"), "memory_fault", "past the end"),
    "syntax": (function("frobnicate x0"), "compile_error", "kernel.s:4"),
    "other name": (scalar().replace("kernel", "saxpy"), "compile_error", "no function named kernel"),
    "undefined": (function("b elsewhere"), "compile_error", "undefined reference to `elsewhere'"),
    "empty": ("", "compile_error", "no function named kernel"),
    "huge": (scalar() + ".bss\n.skip 1 << 26", "compile_error", "16 MiB"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_with_the_cause(name):
    candidate, status, cause = REFUSED[name]
    verdict = judge(candidate)
    expect(verdict, status, cause)
    assert verdict.speedup is None


def test_an_endless_loop_times_out():
    expect(judge(function("nop\n1: b 1b"), timeout=0.5), "timeout", "after 0.5 s", "kernel+0x4")


def test_no_call_can_leave_anything_to_the_next():
    once = "ldr x9, =seen\n ldr w10, [x9]\n cbz w10, 9f\n brk #0\n9: str x9, [x9]"
    expect(judge(scalar(once) + ".data\nseen: .quad 0\n"), "accepted")


def test_saved_registers_and_unreached_system_calls_are_fine():
    saved = scalar("stp x19, x20, [sp, #-16]!\n mov x19, #1\n mov x18, #0", "ldp x19, x20, [sp], #16")
    expect(judge(saved + "svc #0\n.addrsig\n"), "accepted")


def test_intrinsics_are_held_to_the_core():
    sve = """#include <arm_sve.h>
    void kernel(float a, const float *x, float *y) {
      for (int i = 0; i < 1000; i += svcntw()) {
        svbool_t p = svwhilelt_b32(i, 1000);
        svst1(p, y + i, svmla_x(p, svld1(p, y + i), svld1(p, x + i), a));
      }
    }"""
    narrow, wide = judge(sve), judge(sve, cpu="V1")
    assert narrow.figures["instructions"] > 1.8 * wide.figures["instructions"]
    assert wide.machine["device"] == "Neoverse V1 (modelled)"
    expect(judge(scalar(".inst 0x2518e3e0"), AXPY, cpu="n1"), "runtime_error", "not exist on the Neoverse N1")
