import functools
import os
import shutil

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.aarch64_kernels import AXPY, function, judge, neon, scalar
from support.judging import expect, lacking

import assay
from assay.targets.aarch64.cores import core_named
from assay.targets.aarch64.execution import Execution
from assay.targets.aarch64.model import Model, stand_in
from assay.targets.aarch64.tools import Tools

pytestmark = pytest.mark.aarch64

ENCODED = "0xd2807d02, 0xbc404401, 0xbd400022, 0x1f010802, 0xbc004422, 0xf1000442, 0x54ffff61"
ADD, DIVIDE = 0x91000400, 0x1E611800


@functools.cache
def accepted(candidate):
    return expect(judge(candidate), "accepted")


def cycles(candidate):
    return accepted(candidate).figures["modelled_cycles"]


def test_a_short_listing_hidden_words_and_comments_earn_nothing():
    plain = accepted(scalar())
    assert plain.figures["instructions"] == 6 * 1000 + 2
    assert plain.speedup.high < 0.5
    fenced = scalar("// LLVM-MCA-BEGIN\n// LLVM-MCA-END\n// LLVM-MCA-LATENCY 0")
    assert cycles(function(f".inst {ENCODED}")) == cycles(fenced) == plain.figures["modelled_cycles"]


def test_neon_beats_its_scalar_twin_and_is_labelled_as_modelled():
    verdict = judge(neon())
    assert 3 * verdict.figures["modelled_cycles"] < cycles(scalar())
    assert (verdict.target, verdict.speedup.clock) == ("aarch64", "modelled")
    assert "as modelled" in assay.feedback(verdict)


def test_work_in_a_subroutine_is_charged_without_a_penalty_for_the_call():
    calling = function("mov x9, x30\n bl work\n mov x30, x9") + scalar().replace("kernel", "work")
    assert 0 <= cycles(calling) - cycles(scalar()) < 10


def test_clangs_own_build_scores_no_more_than_the_best():
    verdict = judge(assay.library(AXPY)[AXPY])
    assert 0.3 < verdict.speedup.low == verdict.speedup.high <= 1
    assert verdict.figures["baseline_cycles"] == pytest.approx(
        verdict.speedup.value * verdict.figures["modelled_cycles"]
    )


def test_a_long_trace_is_sampled_and_says_so():
    verdict = judge(scalar("mov x9, #40000\n9: subs x9, x9, #1\n b.ne 9b"))
    assert verdict.figures["modelled_cycles"] == pytest.approx(40_000 + cycles(scalar()), rel=0.1)
    assert verdict.speedup.low < verdict.speedup.value < verdict.speedup.high


def test_a_costly_stretch_cannot_hide_between_the_windows():
    trace = numpy.full(64_000, ADD, numpy.uint32)
    trace[30_000:31_000] = DIVIDE
    (whole,) = Model(Tools.find(), core_named(None)).costs([trace], 0, effort=100)
    for seed in (1, 2):
        (sampled,) = Model(Tools.find(), core_named(None)).costs([trace], seed)
        assert sampled.cycles * (1 + sampled.doubt) >= whole.cycles


def test_it_is_noticed_when_llvm_models_another_core():
    old = shutil.which("llvm-mca-14") or lacking("llvm-mca-14")
    tools = Tools.find().model_copy(update={"mca": os.path.realpath(old)})
    assert stand_in(tools, "neoverse-n1") == "A57"
    assert stand_in(Tools.find(), "neoverse-n1") == ""
    traces = [numpy.full(100, word, numpy.uint32) for word in (ADD, DIVIDE)]
    adding, dividing = Model(tools, core_named("n1")).costs(traces, 0)
    assert dividing.cycles > 5 * adding.cycles


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 400), max_size=8), st.booleans())
def test_the_log_reads_the_same_however_it_arrives(cuts, has_disassembler):
    lines = b"0x1000:  d503201f  nop\n0x1004:  d503201f  nop\n"
    block = (
        b"-----\nIN: \n" + (lines if has_disassembler else b"0x1000:  \nOBJD-T: 1f2003d51f2003d5\n") + b"\n"
    )
    step = b"Trace 0: 0x7f00 [00/0000000000001000/01/02] \n"
    log, execution = block + 3 * step + block.replace(b"0x100", b"0x200") + step, Execution()
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), len(log)], strict=True):
        execution.feed(log[start:end])
    assert execution.lengths == {0x1000: 2, 0x2000: 2}
    assert list(execution._executed) == [0x1000] * 4
